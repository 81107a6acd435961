// The screen, the buttons and the keys. A game is a LocalGame, or on the Space a ServerGame.
const SIGNS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", " ": "Space", Backspace: "Rewind" };
const PAD_BUTTONS = { 0: " ", 1: "Shift", 4: "Backspace", 12: "ArrowUp", 13: "ArrowDown", 14: "ArrowLeft", 15: "ArrowRight" };
const PAD_AXES = [["ArrowLeft", "ArrowRight"], ["ArrowUp", "ArrowDown"]];
const WASD = { ArrowUp: "w", ArrowLeft: "a", ArrowDown: "s", ArrowRight: "d" };
const PAD_START = 9;
const sign = (key) => SIGNS[key] ?? (key.length === 1 ? key.toUpperCase() : key);
const make = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

export function createPlayer(root) {
  const find = (selector) => root.querySelector(selector);
  const screens = [find("#screen"), find("#real-screen")];
  const [temperature, autopilot] = [find("#play-temperature"), find("#play-autopilot")];
  const held = new Map(); // from a physical key, a finger or a gamepad's button to its key
  const tapped = new Set(); // a key that is let go before the next frame still counts once
  let game, load, known, running, over, padStart;
  let [openings, shownAt] = [0, []];

  // Even the same text would make the browser lay the page out again.
  function write(selector, text) {
    if (find(selector).textContent !== text) find(selector).textContent = text;
  }

  function say(text, trouble = false) {
    write("#play-message", text);
    find("#play-message").className = trouble ? "alert" : "about";
  }

  const visible = () => root.getClientRects().length > 0;

  function controls() {
    const keys = [...new Set([...held.values(), ...tapped])];
    tapped.clear();
    return { keys, temperature: Number(temperature.value), autopilot: autopilot.checked };
  }

  function refresh() {
    find("#play-start").disabled = !game || running;
    find("#play-pause").disabled = !running;
    find("#play-save").disabled = find("#play-restart").disabled = !game;
    write("output", Number(temperature.value).toFixed(2));
    write(".real figcaption", `The real game, ${autopilot.checked ? "with an autopilot of its own" : "on the same keys"}`);
    const keys = [...held.values()];
    for (const button of find(".pad").children) button.classList.toggle("down", keys.includes(button.dataset.key));
    if (running) game.steer();
  }

  function draw({ pictures, score }) {
    pictures.forEach((picture, side) => {
      const [screen, { width, height }] = [screens[side], picture];
      if (screen.width !== width || screen.height !== height) Object.assign(screen, { width, height });
      const pen = screen.getContext("2d");
      if (picture instanceof ImageData) pen.putImageData(picture, 0, 0);
      else pen.drawImage(picture, 0, 0), picture.close();
    });
    write("#play-score", score == null ? "" : `· dreamed reward ${+score.toFixed(2)}`);
  }

  function show(frame) {
    draw(frame);
    screens[0].dataset.frame++;
    shownAt = [...shownAt.slice(-44), performance.now()];
    write("#play-action", `· ${frame.action}`);
    screens[0].dispatchEvent(new CustomEvent("frame", { detail: { action: frame.action } }));
    if (!frame.ended) return;
    pause();
    over = true;
    say("Game over, says the dream. Press Start for a new game.");
  }

  // `loader` gets a function to tell its progress to, and gives a game.
  async function open(loader) {
    const mine = ++openings;
    pause();
    game?.close();
    [game, load] = [null, loader];
    for (const id of ["trouble", "link"]) find(`#play-${id}`).hidden = true;
    write("#play-where", "");
    refresh();
    say("Loading…");
    const progress = (value) => mine === openings && Object.assign(find("#play-download"), { value, hidden: false });
    try {
      const loaded = await loader(progress);
      const first = await loaded.begin();
      if (mine !== openings) return loaded.close();
      game = loaded;
      draw(first);
    } catch (error) {
      if (mine !== openings) return;
      find("#play-trouble").hidden = false;
      return say(error.message, true);
    } finally {
      if (mine === openings) find("#play-download").hidden = true;
    }
    [temperature.value, autopilot.checked, over] = [game.temperature, false, false];
    find(".real").hidden = !game.besideReal;
    find(".pilot").hidden = !game.autopilot;
    find("#play-link").hidden = !game.link;
    write("#play-where", game.where + (game.tooSlow ? " This device is too slow for its full speed." : ""));
    buildKeys();
    refresh();
    say("Press Start, then steer with the keys, the buttons or a gamepad.");
  }

  // A world without arrows has W, A, S and D in their place, on the touch pad and on a gamepad.
  const inPlaceOf = (key) => (key in WASD && !Object.keys(WASD).some((arrow) => known.has(arrow)) ? WASD[key] : key);

  function buildKeys() {
    known = new Set([...game.keys.flatMap(([, keys]) => keys), ...(game.canRewind ? ["Backspace"] : [])]);
    const buttons = [...known].map((key) => {
      const button = make("button", sign(key));
      button.dataset.key = key;
      button.dataset.place = Object.keys(WASD).find((arrow) => inPlaceOf(arrow) === key) ?? key;
      button.ariaLabel = key.startsWith("Arrow") ? key : sign(key);
      return button;
    });
    find(".pad").replaceChildren(...buttons);
    // That W and D together are w-d goes without saying.
    const named = game.keys.filter(([action, keys]) => keys.length === 1 || (keys.length && action !== keys.join("-")));
    find("#play-legend").replaceChildren(
      ...named.flatMap(([action, keys]) => [make("dt", keys.map(sign).join(" + ")), make("dd", action)]),
    );
    write("#play-more-keys", game.canRewind ? "Hold Backspace to rewind, by up to 10 seconds." : "");
  }

  async function restart(run = running) {
    const mine = game;
    pause();
    try {
      const first = await mine.begin();
      if (game !== mine) return;
      draw(first);
      over = false;
      if (run) start();
    } catch (error) {
      say(error.message, true);
    }
  }

  function start() {
    if (!game || running) return;
    if (over) return (over = false), restart(true);
    [running, shownAt] = [true, []];
    write("#play-rate", "Starting…");
    say(game.general ? "This world has not learned this game: the arrows only move the camera." : "");
    screens[0].focus({ preventScroll: true });
    game.start(controls, show, pause);
    refresh();
  }

  function pause(why) {
    if (!running) return;
    running = false;
    game.pause();
    held.clear();
    write("#play-rate", "Paused");
    write("#play-action", "");
    say(why ?? "", Boolean(why));
    refresh();
  }

  async function save() {
    try {
      say("Saving the clip…");
      const [name, clip] = [game.name ?? "dream", await game.clip()];
      const download = `${name}.${clip.type.includes("webm") ? "webm" : "mp4"}`;
      const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(clip), download });
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
      say("");
    } catch (error) {
      say(error.message, true);
    }
  }

  async function copyLink() {
    const copied = await navigator.clipboard?.writeText(game.link).then(() => true, () => false);
    const until = game.expires ? ` It works until ${game.expires.toLocaleTimeString([], { timeStyle: "short" })}.` : "";
    say(`${copied ? "Copied" : "Copy this link"}: ${game.link}${until}`);
  }

  function hold(holder, key) {
    if (held.get(holder) === key) return;
    if (key === undefined) held.delete(holder);
    else held.set(holder, key), tapped.add(key);
    refresh();
  }

  function onKey(event) {
    const key = event.key?.length === 1 ? event.key.toLowerCase() : event.key;
    const elsewhere = event.target.matches?.("input:not([type=range], [type=checkbox]), textarea");
    if (event.type === "keyup") hold(event.code, undefined);
    if (!game || !visible() || elsewhere || event.metaKey) return;
    if ((event.ctrlKey && !known.has("Control")) || (event.altKey && !known.has("Alt"))) return;
    if (running ? known.has(key) || key in SIGNS : key in SIGNS && event.target === screens[0]) {
      event.preventDefault(); // or the page would scroll
    }
    if (running && event.type === "keydown" && known.has(key)) hold(event.code, key);
  }

  function pollGamepad() {
    const pad = navigator.getGamepads().find(Boolean);
    if (pad) setTimeout(pollGamepad, 8);
    if (!game || !visible()) return;
    const pressed = (number) => Boolean(pad?.buttons[number]?.pressed);
    if (pressed(PAD_START) && !padStart) running ? pause() : start();
    padStart = pressed(PAD_START);
    const set = (holder, key) => hold(holder, running && known.has(inPlaceOf(key)) ? inPlaceOf(key) : undefined);
    for (const [number, key] of Object.entries(PAD_BUTTONS)) set(`button ${number}`, pressed(number) && key);
    PAD_AXES.forEach((keys, axis) => set(`axis ${axis}`, Math.abs(pad?.axes[axis]) > 0.5 && keys[+(pad.axes[axis] > 0)]));
  }

  function everySecond() {
    if (!visible()) return pause();
    refresh();
    if (running && shownAt.length > 3) {
      const rate = (1000 * (shownAt.length - 1)) / (shownAt.at(-1) - shownAt[0]);
      write("#play-rate", `${rate.toFixed(1)} of ${+game.fps.toFixed(1)} frames a second`);
    }
  }

  find("#play-start").onclick = screens[0].onclick = start;
  find("#play-pause").onclick = () => pause();
  find("#play-restart").onclick = () => restart();
  find("#play-retry").onclick = () => open(load);
  find("#play-save").onclick = save;
  find("#play-link").onclick = copyLink;
  find("#play-full").hidden = !document.fullscreenEnabled;
  find("#play-full").onclick = () => (document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen());
  temperature.oninput = autopilot.onchange = refresh;
  find(".pad").onpointerdown = (event) => {
    if (!event.target.dataset.key) return;
    event.preventDefault();
    event.target.setPointerCapture(event.pointerId);
    start();
    hold(event.pointerId, event.target.dataset.key);
  };
  find(".pad").onpointerup = find(".pad").onpointercancel = (event) => hold(event.pointerId, undefined);
  find(".pad").oncontextmenu = (event) => event.preventDefault();
  addEventListener("keydown", onKey, true);
  addEventListener("keyup", onKey, true);
  addEventListener("blur", () => (held.clear(), refresh()));
  addEventListener("gamepadconnected", pollGamepad);
  document.addEventListener("visibilitychange", () => document.hidden && pause());
  setInterval(everySecond, 1000);
  return { open };
}
