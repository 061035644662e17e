// Which screen shows, the commands, and what the page says about work under way.

import { labelKeys } from "./controls.js";
import { $, setText, showError, showProgress } from "./dom.js";
import { connect, on, send } from "./socket.js";
import { isForWorld, stopSteering } from "./steering.js";
import "./downloads.js";
import "./map.js";
import "./memory.js";
import "./scenes.js";
import "./typing.js";

const GENERATORS = {
  warp: "Drawn by warp, which continues the photo’s floor, walls, ceiling and sky, and adds only plain doors, " +
    "windows and shelves. For new things, start a scene with a prompt.",
  outpaint: "Painted by outpaint, an inpainting model. It invents what no view has seen, and follows a prompt.",
};

let scene = null; // its id
let walk = null; // its state

on("switch", (id) => {
  scene = id;
  $("note").hidden = true;
  $("start").hidden = !!scene;
  $("walk").hidden = !scene;
  $(scene ? "stage" : "choose").focus({ focusVisible: false });
  // An open scene is one step in the browser's history, so that Back leads to the list of scenes.
  if (scene) history[history.state?.scene ? "replaceState" : "pushState"]({ scene }, "");
  else if (history.state?.scene) history.back();
});

addEventListener("popstate", ({ state }) => {
  if (state?.scene && state.scene !== scene) send("open", { text: state.scene });
  else if (!state?.scene && scene) leave();
});

/** An error about a move is left behind with its scene. */
function leave() {
  showError();
  send("close");
}

on("state", (state) => {
  walk = state.walk;
  const title = walk ? `${walk.name} · VMem` : "VMem";
  if (document.title !== title) document.title = title;
  showProgress($("task"), walk?.task);
  if (!walk) return;
  setText($("name"), walk.name);
  setText($("saved"), walk.saved ? "Saved" : "Saving…");
  setText($("generator"), GENERATORS[walk.generator] ?? `Drawn by the generator ${walk.generator}.`);
  for (const name of ["undo", "redo", "redraw"]) $(name).ariaDisabled = !walk.can[name];
  $("solid").ariaPressed = walk.solid;
  $("hint").hidden = walk.can.undo || !!walk.task;
});

on("frame", ({ blocked, moving }) => {
  if ($("blocked").hidden === blocked) $("blocked").hidden = !blocked;
  if (moving && !$("note").hidden) $("note").hidden = true;
});
on("error", ({ text }) => showError(text));
on("note", ({ text }) => {
  setText($("note").firstChild, text);
  $("note").hidden = false;
});
$("note").lastChild.onclick = () => ($("note").hidden = true);

function showOffline({ why = "", retries = true }) {
  setText($("offline-why"), why);
  $("offline").hidden = !why;
  $("resume").hidden = retries;
  for (const part of document.querySelectorAll("header, main")) part.inert = !retries;
  if (!retries) $("resume").focus();
}

on("hello", () => showOffline({}));
on("offline", showOffline);
$("resume").onclick = () => {
  showOffline({});
  connect();
};
$("dismiss").onclick = () => showError();
$("home").onclick = leave;
$("help").onclick = () => $("keys").showModal();
$("cancel").onclick = () => send("cancel");
$("solid").onclick = () => send("solid");
for (const name of ["undo", "redo", "redraw"]) $(name).onclick = () => walk?.can[name] && send(name);

// After a click, the arrow keys walk again. A control that was reached by keyboard keeps them.
$("walk").onclick = ({ detail, target }) => {
  if (!detail || target.closest("#typed, #prompt")) return;
  // On a busy machine this runs late, and must not take the focus from someone who has begun to type.
  setTimeout(() => document.activeElement.matches("#moves, #prompt") || $("stage").focus({ preventScroll: true }));
};

// Like the keys that steer, these go by their position, so that no layout puts two commands on one key.
const BY_POSITION = {
  KeyZ: ({ shiftKey }) => $(shiftKey ? "redo" : "undo").click(),
  KeyX: () => $("redo").click(),
  KeyC: () => $("solid").click(),
  KeyN: () => $("redraw").click(),
  KeyH: () => send("jump", { view: 0 }),
  KeyT: () => $("moves").focus(),
  Escape: () => {
    showError();
    send("cancel");
  },
};
const BY_SIGN = { "/": BY_POSITION.KeyT, "?": () => $("help").click() };
const WITH_CONTROL = { z: BY_POSITION.KeyZ, y: BY_POSITION.KeyX };

function commandOf({ key = "", code = "", ctrlKey, metaKey, altKey }) {
  if (altKey) return null;
  if (!ctrlKey && !metaKey) return BY_SIGN[key] ?? BY_POSITION[code];
  return WITH_CONTROL[(/^[a-z]$/i.test(key) ? key : code.replace("Key", "")).toLowerCase()];
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && event.target.matches("#moves, #prompt")) return $("stage").focus();
  const command = commandOf(event);
  if (!command || event.repeat || event.defaultPrevented || !isForWorld(event)) return;
  event.preventDefault();
  stopSteering();
  command(event);
});

labelKeys();
connect();
