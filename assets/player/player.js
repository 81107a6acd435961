// The screen, the buttons and the keys. A game is a LocalGame, or on the Space a ServerGame.
//
//   loading → ready → playing ⇄ paused        Begin anew and another world go back to loading.
//      ↓                 ⇅ Rewind
//   failed             over
const REWIND = "Backspace";
const SIGNS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", " ": "Space", [REWIND]: "Rewind" };
const PAD_BUTTONS = { 0: " ", 1: "Shift", 4: REWIND, 12: "ArrowUp", 13: "ArrowDown", 14: "ArrowLeft", 15: "ArrowRight" };
const PAD_AXES = [["ArrowLeft", "ArrowRight"], ["ArrowUp", "ArrowDown"]];
const WASD = { ArrowUp: "w", ArrowLeft: "a", ArrowDown: "s", ArrowRight: "d" };
const PAD_START = 9;
const BROWSER_BARS = 200; // px of a device's height
const sign = (key) => SIGNS[key] ?? (key.length === 1 ? key.toUpperCase() : key);
const make = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
const short = (number) => +number.toFixed(2);

// Reads a setting, or with a value writes it. Storage may be blocked, as in a frame.
function kept(name, value) {
  try {
    if (value !== undefined) localStorage[`worldlet ${name}`] = JSON.stringify(value);
    return JSON.parse(localStorage[`worldlet ${name}`]);
  } catch {
    return value;
  }
}

export function createPlayer(root) {
  const find = (selector) => root.querySelector(selector);
  const screens = [find("#screen"), find("#real-screen")];
  const [temperature, autopilot] = [find("#play-temperature"), find("#play-autopilot")];
  const held = new Map(); // from a physical key, a finger or a gamepad's button to its key
  const tapped = new Set(); // a key that is let go before the next frame still counts once
  let game, load, padStart;
  let [state, known, beginnings, shownAt] = ["loading", new Set(), 0, []];
  const is = (...states) => states.includes(state);
  const visible = () => root.getClientRects().length > 0;

  // Even the same text would make the browser lay the page out again.
  function write(selector, text) {
    if (find(selector).textContent !== text) find(selector).textContent = text;
  }

  function say(text, trouble = false) {
    write("#play-message", text);
    find("#play-message").className = trouble ? "alert" : "";
  }

  function enter(next, message = "", trouble = false) {
    if (is("playing")) game.pause(), held.clear(), tapped.clear();
    root.dataset.state = state = next;
    say(message, trouble);
    write("#play-action", "");
    write("#play-rate", is("paused") ? "Paused" : "");
    if (is("playing")) {
      shownAt = [];
      screens[0].focus({ preventScroll: true });
      game.start({ controls, show, say, stopped: (why) => enter("paused", why, true) });
    }
    refresh();
  }

  function controls() {
    const keys = [...new Set([...held.values(), ...tapped])];
    tapped.clear();
    return { keys, temperature: Number(temperature.value), autopilot: Boolean(game.autopilot) && autopilot.checked };
  }

  function refresh() {
    find("#play-start").disabled = !is("ready", "paused", "over");
    find("#play-pause").disabled = !is("playing");
    find("#play-save").disabled = find("#play-restart").disabled = is("loading", "failed");
    write("output", Number(temperature.value).toFixed(2));
    const keys = [...held.values()];
    for (const button of find(".pad").children) button.classList.toggle("down", keys.includes(button.dataset.key));
    if (is("playing")) game.steer();
  }

  function draw({ pictures, score, lost }) {
    pictures.forEach((picture, side) => {
      const [screen, { width, height }] = [screens[side], picture];
      if (screen.width !== width || screen.height !== height) Object.assign(screen, { width, height });
      const pen = screen.getContext("2d");
      if (picture instanceof ImageData) pen.putImageData(picture, 0, 0);
      else pen.drawImage(picture, 0, 0), picture.close();
    });
    const parts = lost ? `: ${short(score + lost)} won, ${short(lost)} lost` : "";
    write("#play-score", score == null ? "" : `dreamed reward ${short(score)}${parts}`);
  }

  function show(frame) {
    draw(frame);
    screens[0].dataset.frame++;
    shownAt = [...shownAt.slice(-44), performance.now()];
    write("#play-action", `· ${frame.action}`);
    screens[0].dispatchEvent(new CustomEvent("frame", { detail: { action: frame.action } }));
    if (frame.ended) enter("over", `Game over, says the dream. Press Start for a new game${game.canRewind ? ", or hold Rewind" : ""}.`);
  }

  // `loader` gets a function to tell its progress to, and gives a game.
  function open(loader, playing = false) {
    enter("loading");
    game?.close();
    [game, load] = [null, loader];
    describe({ keys: [], where: "" });
    draw({ pictures: [new ImageData(64, 64)] });
    return begin(playing);
  }

  async function begin(playing) {
    const mine = ++beginnings;
    enter("loading", "Loading…");
    find("progress").removeAttribute("value");
    try {
      const loaded = game ?? (await load((share) => mine === beginnings && (find("progress").value = share)));
      const first = await loaded.begin();
      if (mine !== beginnings) return loaded.close();
      if (!game) describe((game = loaded));
      root.style.setProperty("--aspect", (first.pictures.length * first.pictures[0].width) / first.pictures[0].height);
      draw(first);
    } catch (error) {
      return mine === beginnings && enter("failed", error.message, true);
    }
    enter("ready", "Press Start, then steer with the keys, the buttons or a gamepad.");
    if (playing && visible()) start();
  }

  function start() {
    if (is("over")) begin(true);
    else if (is("ready", "paused")) enter("playing", game.general ? "This world has not learned this game: the arrows only move the camera." : "");
  }

  const pause = () => is("playing") && enter("paused");

  // A world without arrows has W, A, S and D in their place, on the touch pad and on a gamepad.
  const inPlaceOf = (key) => (key in WASD && !Object.keys(WASD).some((arrow) => known.has(arrow)) ? WASD[key] : key);

  function describe(game) {
    temperature.value = kept(`temperature ${game.id}`) ?? game.temperature;
    autopilot.checked = kept("autopilot") ?? false;
    find("#play-link").hidden = !game.link;
    for (const part of root.querySelectorAll(".real")) part.hidden = !game.besideReal;
    for (const part of root.querySelectorAll(".pilot")) part.hidden = !game.autopilot;
    write("#play-where", game.where + (game.tooSlow ? " This device is too slow for its full speed." : ""));
    write("#play-more-keys", game.canRewind ? "Hold Backspace to rewind, by up to 10 seconds." : "");

    known = new Set([...game.keys.flatMap(([, keys]) => keys), ...(game.canRewind ? [REWIND] : [])]);
    const buttons = [...known].map((key) => {
      const button = make("button", sign(key));
      button.dataset.key = key;
      button.dataset.place = Object.keys(WASD).find((arrow) => inPlaceOf(arrow) === key) ?? key;
      button.ariaLabel = key.startsWith("Arrow") ? key : sign(key);
      return button;
    });
    find(".pad").replaceChildren(...buttons);
    root.style.setProperty("--pad-rows", Math.max(2, Math.ceil(buttons.length / 6)));
    // That W and D together are w-d goes without saying.
    const named = game.keys.filter(([action, keys]) => keys.length === 1 || (keys.length && action !== keys.join("-")));
    find("#play-legend").replaceChildren(
      ...named.flatMap(([action, keys]) => [make("dt", keys.map(sign).join(" + ")), make("dd", action)]),
    );
  }

  async function save() {
    const before = find("#play-message").textContent;
    try {
      say("Saving the clip…");
      const [name, clip] = [game.name ?? "dream", await game.clip()];
      const download = `${name}.${clip.type.includes("webm") ? "webm" : "mp4"}`;
      const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(clip), download });
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
      if (find("#play-message").textContent === "Saving the clip…") say(before);
    } catch (error) {
      say(error.message, true);
    }
  }

  async function copyLink() {
    const copied = await navigator.clipboard?.writeText(game.link).then(() => true, () => false);
    const until = game.expires ? ` It works until ${game.expires.toLocaleTimeString([], { timeStyle: "short" })}.` : "";
    say(`${copied ? "Copied" : "Copy this link"}: ${game.link}${until}`);
  }

  // Without a key that the game knows, `holder` lets go. Only Rewind leads on from a game that is over.
  function hold(holder, key, starts = false) {
    const wakes = key === REWIND ? is("paused", "over") : starts && is("ready", "paused");
    if (!known.has(key) || !(wakes || is("playing"))) return held.delete(holder) && refresh();
    if (held.get(holder) === key) return;
    held.set(holder, key), tapped.add(key);
    wakes ? enter("playing") : refresh();
  }

  function onKey(event) {
    const key = event.key?.length === 1 ? event.key.toLowerCase() : event.key;
    const elsewhere = event.target.matches?.("input:not([type=range], [type=checkbox]), textarea");
    if (event.type === "keyup") hold(event.code);
    if (!visible() || elsewhere || event.metaKey) return;
    if ((event.ctrlKey && !known.has("Control")) || (event.altKey && !known.has("Alt"))) return;
    if (is("playing") ? known.has(key) || key in SIGNS : key in SIGNS && event.target === screens[0]) {
      event.preventDefault(); // or the page would scroll
    }
    if (event.type === "keydown") hold(event.code, key);
  }

  function pollGamepad() {
    const pad = navigator.getGamepads().find(Boolean);
    if (pad) setTimeout(pollGamepad, 8);
    if (!visible()) return;
    const pressed = (number) => Boolean(pad?.buttons[number]?.pressed);
    if (pressed(PAD_START) && !padStart) is("playing") ? pause() : start();
    padStart = pressed(PAD_START);
    for (const [number, key] of Object.entries(PAD_BUTTONS)) hold(`button ${number}`, pressed(number) && inPlaceOf(key));
    PAD_AXES.forEach((keys, axis) => hold(`axis ${axis}`, Math.abs(pad?.axes[axis]) > 0.5 && inPlaceOf(keys[+(pad.axes[axis] > 0)])));
  }

  function everySecond() {
    if (!visible()) return pause();
    refresh();
    if (is("playing") && shownAt.length > 3) {
      const rate = (1000 * (shownAt.length - 1)) / (shownAt.at(-1) - shownAt[0]);
      write("#play-rate", `${rate.toFixed(1)} of ${+game.fps.toFixed(1)} frames a second`);
    }
  }

  // A Space's frame is as tall as its content, and so tells nothing of the window.
  const measure = () => window !== top && root.style.setProperty("--device", `${screen.availHeight - BROWSER_BARS}px`);

  find("#play-start").onclick = start;
  screens[0].onclick = () => is("over") || start();
  find("#play-pause").onclick = pause;
  find("#play-restart").onclick = () => begin(is("playing"));
  find("#play-retry").onclick = () => open(load);
  find("#play-save").onclick = save;
  find("#play-link").onclick = copyLink;
  find("#play-full").hidden = !document.fullscreenEnabled;
  find("#play-full").onclick = () => (document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen());
  temperature.oninput = () => (game && kept(`temperature ${game.id}`, Number(temperature.value)), refresh());
  autopilot.onchange = () => (kept("autopilot", autopilot.checked), refresh());
  find(".pad").onpointerdown = (event) => {
    if (!event.target.dataset.key) return;
    event.preventDefault();
    event.target.setPointerCapture(event.pointerId);
    hold(event.pointerId, event.target.dataset.key, true);
  };
  find(".pad").onpointerup = find(".pad").onpointercancel = (event) => hold(event.pointerId);
  find(".pad").oncontextmenu = (event) => event.preventDefault();
  addEventListener("keydown", onKey, true);
  addEventListener("keyup", onKey, true);
  addEventListener("blur", () => (held.clear(), refresh()));
  addEventListener("gamepadconnected", pollGamepad);
  addEventListener("resize", measure);
  document.addEventListener("visibilitychange", () => document.hidden && pause());
  setInterval(everySecond, 1000);
  measure();
  return { open };
}
