// The Play tab's side of ui/stream.py. Gradio runs this once, with `element` as the container.
const find = (selector) => element.querySelector(selector);
const screens = [find("#screen"), find("#real-screen")];
const temperature = find("#play-temperature");
const autopilot = find("#play-autopilot");
const root = `${window.gradio_config.root.replace(/\/$/, "")}/play`;
const SIGNS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", " ": "Space" };
const MOST_BUFFER = 100; // ms that a frame may be held back, to even out the network
const sign = (key) => SIGNS[key] ?? (key.length === 1 ? key.toUpperCase() : key);

const held = new Map(); // from a physical key or a finger to the key that it holds
let game = null;
let source = null;
let order = 0;
let openings = 0;
let lags = [];
let shownAt = [];
let showing = Promise.resolve();

// Even the same text would make the browser lay the page out again.
function write(selector, text) {
  if (find(selector).textContent !== text) find(selector).textContent = text;
}

function say(text, trouble = false) {
  find("#play-message").textContent = text;
  find("#play-message").className = trouble ? "alert" : "about";
}

async function ask(path, body) {
  const post = { method: "POST", body: JSON.stringify(body) };
  const answer = await fetch(`${root}/${path}`, body ? post : {}).catch(() => null);
  if (answer?.ok) return answer;
  const refusal = await answer?.json().catch(() => null);
  throw new Error(refusal?.error ?? "The server cannot be reached. Try again.");
}

function decode(picture) {
  const text = atob(picture);
  const bytes = new Uint8Array(text.length); // Uint8Array.from takes many times as long
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return createImageBitmap(new Blob([bytes], { type: "image/png" }));
}

function draw(bitmap) {
  const shown = screens.slice(0, game.beside_real ? 2 : 1);
  const width = bitmap.width / shown.length;
  shown.forEach((screen, number) => {
    if (screen.width !== width || screen.height !== bitmap.height) {
      Object.assign(screen, { width, height: bitmap.height });
    }
    screen.getContext("2d").drawImage(bitmap, -number * width, 0);
  });
}

function refresh() {
  find("#play-start").disabled = !game || Boolean(source);
  find("#play-pause").disabled = !source;
  find("#play-save").disabled = !game;
  write("output", Number(temperature.value).toFixed(2));
  const driven = autopilot.checked ? "with an autopilot of its own" : "on the same keys";
  write(".real figcaption", `The real game, ${driven}`);
  const keys = [...held.values()];
  for (const button of find(".pad").children) {
    button.classList.toggle("down", keys.includes(button.dataset.key));
  }
}

function report() {
  refresh();
  if (!source) return;
  const state = {
    order: ++order,
    keys: [...new Set(held.values())],
    temperature: Number(temperature.value),
    autopilot: autopilot.checked,
  };
  const mine = source;
  ask(`${game.ticket}/keys`, state).catch((error) => source === mine && pause(error.message));
}

async function open(choice, keepSettings) {
  const [mine, running, replaces] = [++openings, Boolean(source), game?.ticket];
  pause();
  game = null;
  refresh();
  say("Loading… A game from the Hub takes a while the first time.");
  try {
    const seed = Math.floor(Math.random() * 2 ** 31);
    const opened = await (await ask("open", { choice, seed, replaces })).json();
    const bitmap = await decode(opened.picture);
    if (mine !== openings) return;
    game = opened;
    draw(bitmap);
  } catch (error) {
    if (mine === openings) say(error.message, true);
    return;
  }
  if (!keepSettings) [temperature.value, autopilot.checked] = [game.temperature, false];
  find(".real").hidden = !game.beside_real;
  find(".pilot").hidden = !game.autopilot;
  buildKeys();
  refresh();
  say("Press Start, then steer with the keys or the buttons.");
  if (running && keepSettings) start();
}

function buildKeys() {
  const make = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  game.known = new Set(Object.values(game.keys).flat());
  find(".pad").replaceChildren(
    ...[...game.known].map((key) => {
      const button = make("button", sign(key));
      button.dataset.key = key;
      button.ariaLabel = key === " " ? "Space" : key;
      return button;
    }),
  );
  const named = Object.entries(game.keys).filter(([, keys]) => keys.length);
  find("#play-legend").replaceChildren(
    ...named.flatMap(([action, keys]) => [make("dt", keys.map(sign).join(" + ")), make("dd", action)]),
  );
}

function start() {
  if (!game || source) return;
  const mine = (source = new EventSource(`${root}/${game.ticket}/frames`));
  [lags, shownAt] = [[], []];
  write("#play-rate", "Starting…");
  mine.onerror = () => pause("The connection broke. Press Start to go on.");
  mine.onmessage = ({ data }) => {
    const frame = JSON.parse(data);
    if ("stopped" in frame) pause(frame.stopped);
    else schedule(frame, mine);
  };
  say(game.general ? "This world has not learned this game: the arrows only move the camera." : "");
  screens[0].focus({ preventScroll: true });
  report();
}

// Frames are shown on the server's beat, late enough for nine in ten to have arrived.
function schedule(frame, mine) {
  lags = [...lags.slice(-29), performance.now() - frame.due];
  const sorted = [...lags].sort((one, other) => one - other);
  const lag = Math.min(sorted[Math.floor(0.9 * (sorted.length - 1))], sorted[0] + MOST_BUFFER);
  const decoding = decode(frame.picture);
  showing = showing.then(async () => {
    const bitmap = await decoding;
    const wait = frame.due + lag - performance.now();
    if (wait > 1) await new Promise((done) => setTimeout(done, wait));
    if (source === mine) show(frame, bitmap);
    bitmap.close();
  });
}

function show(frame, bitmap) {
  draw(bitmap);
  shownAt = [...shownAt.slice(-44), performance.now()];
  write("#play-action", `· ${frame.action}`);
  screens[0].dispatchEvent(new CustomEvent("frame", { detail: { ...frame, sent: order } }));
}

function everySecond() {
  if (!element.offsetParent) return pause();
  report();
  if (source && shownAt.length > 3) {
    const rate = (1000 * (shownAt.length - 1)) / (shownAt.at(-1) - shownAt[0]);
    write("#play-rate", `${rate.toFixed(1)} of ${+game.fps.toFixed(1)} frames a second`);
  }
}

function pause(why) {
  if (!source) return;
  source.close();
  source = null;
  held.clear();
  find("#play-rate").textContent = "Paused";
  find("#play-action").textContent = "";
  say(why ?? "", Boolean(why));
  refresh();
}

async function save() {
  try {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(await (await ask(`${game.ticket}/clip`)).blob());
    link.download = "dream.mp4";
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  } catch (error) {
    say(error.message, true);
  }
}

function hold(holder, key) {
  if (held.get(holder) === key) return;
  if (key === undefined) held.delete(holder);
  else held.set(holder, key);
  report();
}

function onKey(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const elsewhere = event.target.matches?.("input:not([type=range], [type=checkbox]), textarea");
  if (event.type === "keyup") hold(event.code, undefined);
  if (!game || !element.offsetParent || elsewhere || event.ctrlKey || event.metaKey || event.altKey) return;
  if (source ? game.known.has(key) || key in SIGNS : key in SIGNS && event.target === screens[0]) {
    event.preventDefault(); // or the page would scroll
  }
  if (source && event.type === "keydown" && game.known.has(key)) hold(event.code, key);
}

find("#play-start").onclick = start;
find("#play-pause").onclick = () => pause();
find("#play-restart").onclick = () => open(window.worldletChoice, true);
find("#play-save").onclick = save;
screens[0].onclick = start;
temperature.oninput = autopilot.onchange = report;
find(".pad").onpointerdown = (event) => {
  if (!event.target.dataset.key) return;
  event.preventDefault();
  event.target.setPointerCapture(event.pointerId);
  start();
  hold(event.pointerId, event.target.dataset.key);
};
find(".pad").onpointerup = find(".pad").onpointercancel = (event) => hold(event.pointerId, undefined);
find(".pad").oncontextmenu = (event) => event.preventDefault();
window.addEventListener("keydown", onKey, true);
window.addEventListener("keyup", onKey, true);
window.addEventListener("blur", () => (held.clear(), report()));
window.addEventListener("worldlet-choice", () => open(window.worldletChoice, false));
document.addEventListener("visibilitychange", () => document.hidden && pause());
setInterval(everySecond, 1000);
open((window.worldletChoice ??= find(".play").dataset.first), false);
