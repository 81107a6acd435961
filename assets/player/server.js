// A world that is dreamed on the server: this is the page's side of ui/play/routes.py.
import { BrokenDownload, LocalGame } from "./local.js";

const MOST_BUFFER = 100; // ms that a frame may be held back, to even out the network
const SEAT_WAIT = 1000; // ms between tries
const SOURCES = {
  1: "A network draws what changes, but new scenery is pasted from frames that this world has stored.",
};

async function ask(url, body) {
  const answer = await fetch(url, body ? { method: "POST", body: JSON.stringify(body) } : {}).catch(() => null);
  if (answer?.ok) return answer;
  const refusal = await answer?.json().catch(() => null);
  throw new Error(refusal?.error ?? "The server cannot be reached. Try again.");
}

// In the browser if the world and the device allow, and else on the server.
export async function openGame(site, choice, progress) {
  const found = await (await ask(`${site}/play/find`, { choice })).json();
  let [game, why] = [null, ""];
  try {
    game = found.files && (await LocalGame.load(new URL(`${site}/${found.files}`, location.href), progress));
  } catch (error) {
    if (error instanceof BrokenDownload) throw error;
    why = ", as this browser cannot run it";
  }
  if (!game || game.tooSlow) {
    if (game) why = ", as this device is too slow for it";
    game?.close();
    game = new ServerGame(`${site}/play`, choice);
    game.where = `It runs on the server's CPU${why}. ${SOURCES[found.format] ?? "A network draws every frame after the first."}`;
  }
  const link = new URL(`${site}/?${new URLSearchParams({ tab: "play", world: choice })}`, location.href).href;
  return Object.assign(game, { name: "dream", id: choice, link, expires: found.seconds_left && new Date(Date.now() + 1000 * found.seconds_left) });
}

class ServerGame {
  #order = 0;
  #source = null;
  #showing = Promise.resolve();

  constructor(root, choice) {
    Object.assign(this, { root, choice });
  }

  async begin() {
    const asked = { choice: this.choice, seed: Math.floor(Math.random() * 2 ** 31), replaces: this.ticket };
    const opened = await (await ask(`${this.root}/open`, asked)).json();
    Object.assign(this, opened, { keys: Object.entries(opened.keys), besideReal: opened.beside_real });
    return { pictures: await this.#decode(opened.picture) };
  }

  async #decode(png) {
    const text = atob(png);
    const bytes = new Uint8Array(text.length); // Uint8Array.from takes many times as long
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    const whole = await createImageBitmap(new Blob([bytes], { type: "image/png" }));
    if (!this.besideReal) return [whole];
    const width = whole.width / 2;
    return Promise.all([0, width].map((left) => createImageBitmap(whole, left, 0, width, whole.height))).finally(() => whole.close());
  }

  // Frames are shown on the server's beat, late enough for nine in ten to have arrived.
  start(player) {
    const { controls, show, say, stopped } = player;
    const mine = (this.#source = new EventSource(`${this.root}/${this.ticket}/frames`));
    let lags = [];
    this.steer = () => {
      const report = { ...controls(), order: ++this.#order };
      ask(`${this.root}/${this.ticket}/keys`, report).catch((error) => this.#source === mine && stopped(error.message));
    };
    mine.onerror = () => stopped("The connection broke. Press Start to go on.");
    mine.onmessage = ({ data }) => {
      const frame = JSON.parse(data);
      if (frame.ended || "stopped" in frame) mine.close();
      if (frame.waiting) {
        say(frame.stopped);
        return setTimeout(() => this.#source === mine && this.start({ ...player, waited: true }), SEAT_WAIT);
      }
      if ("stopped" in frame) return stopped(frame.stopped);
      if (player.waited && !lags.length) say("");
      lags = [...lags.slice(-29), performance.now() - frame.due];
      const sorted = [...lags].sort((one, other) => one - other);
      const lag = Math.min(sorted[Math.floor(0.9 * (sorted.length - 1))], sorted[0] + MOST_BUFFER);
      const decoding = this.#decode(frame.picture);
      this.#showing = this.#showing.then(async () => {
        const pictures = await decoding;
        const wait = frame.due + lag - performance.now();
        if (wait > 1) await new Promise((done) => setTimeout(done, wait));
        if (this.#source === mine) show({ ...frame, pictures });
      });
    };
  }

  pause() {
    this.#source?.close();
    this.#source = null;
  }

  close() {
    this.pause();
  }

  async clip() {
    return (await ask(`${this.root}/${this.ticket}/clip`)).blob();
  }
}
