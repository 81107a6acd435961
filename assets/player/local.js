// A world that is dreamed on this device. Once it has loaded, it asks the network for nothing.
import * as bricks from "./bricks.js";
import * as paddles from "./paddles.js";
import * as racer from "./racer.js";

const SAVED_SECONDS = 10;
const STALL = 20_000; // ms without a byte
const WARM_UP = 3000; // ms; until then, steps share the CPU with the loading page and the compiler
const RUNTIME = new URL("../runtime/ort.wasm.bin", import.meta.url);

// Trying again may help. Any other error of a load means that this browser cannot run the world.
export class BrokenDownload extends Error {
  message = "The download failed or was cut short.";
}

async function download(url, size, onBytes, cache) {
  const giveUp = new AbortController();
  let timer = setTimeout(() => giveUp.abort(), 3 * STALL);
  try {
    const answer = await fetch(url, { signal: giveUp.signal, cache });
    const [reader, parts] = [answer.body.getReader(), []];
    for (let part; !(part = await reader.read()).done; ) {
      clearTimeout(timer);
      timer = setTimeout(() => giveUp.abort(), STALL);
      parts.push(part.value);
      onBytes(part.value.length);
    }
    const blob = new Blob(parts);
    if (answer.ok && (!size || blob.size === size)) return blob;
  } catch {
    // every failure has the same remedy
  } finally {
    clearTimeout(timer);
  }
  throw new BrokenDownload();
}

const GAMES = { bricks, paddles, racer };
let failed = false; // then the browser's cache may hold half a file

export class LocalGame {
  where = "It runs here, in your browser. A network draws every frame after the first.";
  canRewind = true;
  #worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  #waiting = [];
  #run = null;
  #next = null; // a frame that is being made, or was made as the game was paused
  #past = []; // the last moments: pictures, the score, and the real game

  static async load(folder, progress) {
    let game;
    try {
      await (game = new LocalGame()).#load(folder, progress, failed ? "reload" : "default");
      failed = false;
      return game;
    } catch (error) {
      game?.close();
      failed = error instanceof BrokenDownload;
      throw failed ? error : new Error(`This browser cannot run the world: ${error.message}`);
    }
  }

  constructor() {
    this.#worker.onmessage = ({ data }) => {
      const { resolve, reject } = this.#waiting.shift();
      if ("error" in data) reject(new Error(data.error));
      else resolve(data.result);
    };
    // A script that did not arrive gives no message, and one that cannot be run does.
    this.#worker.onerror = (event) => {
      event.preventDefault();
      this.broken = event.message ? new Error(event.message) : new BrokenDownload();
      for (const { reject } of this.#waiting.splice(0)) reject(this.broken);
    };
  }

  ask(order, details = {}) {
    if (this.broken) return Promise.reject(this.broken);
    this.#worker.postMessage({ order, ...details });
    return new Promise((resolve, reject) => this.#waiting.push({ resolve, reject }));
  }

  async #load(folder, progress, cache) {
    const world = JSON.parse(await (await download(new URL("world.json", folder), 0, () => {}, cache)).text());
    const total = Object.values(world.sizes).reduce((one, other) => one + other);
    let done = 0;
    const count = (bytes) => progress((done += bytes) / total);
    const get = (name, url = new URL(name, folder)) => world.sizes[name] && download(url, world.sizes[name], count, cache);
    const [packed, ...rest] = await Promise.all([get("runtime", RUNTIME), ...["step.onnx", "starts.bin", "autopilot.onnx"].map((name) => get(name))]);
    const runtime = await new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
    const [step, starts, pilot] = await Promise.all(rest.map((blob) => blob?.arrayBuffer()));
    await this.ask("load", { world, runtime, step, starts, pilot });
    Object.assign(this, world, { besideReal: Boolean(world.court), id: world.name });
    this.court &&= new Uint8Array(starts.slice(world.court.from, world.court.to));
    await this.ask("begin", { number: 0 });
    this.tooSlow = true;
    for (let spent = 0; this.tooSlow && spent < WARM_UP; ) {
      const began = performance.now();
      await this.ask("step", { action: 0, temperature: 0 });
      const took = performance.now() - began;
      [this.tooSlow, spent] = [took > 1000 / this.fps, spent + took];
    }
  }

  async begin() {
    const number = Math.floor(Math.random() * this.starts.length);
    const { picture } = await this.ask("begin", { number });
    [this.#past, this.#next] = [[], null];
    return this.#frame({ picture, score: 0, lost: 0, real: this.starts[number].real });
  }

  #frame(moment, more = {}) {
    if (moment.real) moment.realPicture ??= GAMES[this.game].draw(moment.real, this.court);
    this.#past.push(moment);
    if (this.#past.length > SAVED_SECONDS * this.fps + 1) this.#past.shift();
    return { pictures: this.#pictures(moment), score: this.scored ? moment.score : null, lost: moment.lost, ...more };
  }

  #pictures({ picture, realPicture }) {
    return (realPicture ? [picture, realPicture] : [picture]).map((rgb) => {
      const image = new ImageData(this.width, this.height);
      for (let at = 0; at < image.data.length; at++) image.data[at] = at % 4 === 3 ? 255 : rgb[at - (at >> 2)];
      return image;
    });
  }

  // The action that uses most of the held keys, and needs no others.
  #action(keys) {
    const used = this.keys.map(([, needed]) => (needed.every((key) => keys.includes(key)) ? needed.length : -1));
    return used.indexOf(Math.max(...used));
  }

  async #tick({ keys, temperature, autopilot }) {
    if (keys.includes("Backspace")) {
      if (this.#past.length > 1 && (await this.ask("rewind"))) this.#past.pop();
      return this.#frame(this.#past.pop(), { action: "rewind" });
    }
    const last = this.#past.at(-1);
    const chosen = autopilot && !keys.length ? undefined : this.#action(keys);
    const out = await this.ask("step", { action: chosen, temperature, real: last.realPicture });
    const real = last.real && GAMES[this.game].step(last.real, out.realAction);
    // The picture of a step that ends the game was never trained.
    const picture = out.ended ? last.picture : out.picture;
    const moment = { picture, score: last.score + out.reward, lost: last.lost + Math.max(0, -out.reward), real };
    return this.#frame(moment, { action: this.keys[out.action][0], ended: out.ended });
  }

  async start({ controls, show, stopped }) {
    const mine = (this.#run = {});
    try {
      for (let beat = performance.now(); this.#run === mine; ) {
        const frame = await (this.#next ??= this.#tick(controls()));
        if (this.#run !== mine) return;
        this.#next = null;
        show(frame);
        beat = Math.max(beat + 1000 / this.fps, performance.now());
        await new Promise((done) => setTimeout(done, beat - performance.now()));
      }
    } catch (error) {
      this.#next = null;
      if (this.#run === mine) stopped(`The world has stopped: ${error.message}`);
    }
  }

  steer() {}

  pause() {
    this.#run = null;
  }

  close() {
    this.pause();
    this.#worker.terminate();
  }

  // The browser's recorder films a replay, so this takes as long as the clip.
  async clip() {
    const frames = this.#past.map((moment) => this.#pictures(moment));
    const zoom = 2 * Math.ceil(192 / this.height);
    const canvas = (width, height) => Object.assign(document.createElement("canvas"), { width, height });
    const small = canvas(this.width * frames[0].length, this.height);
    const large = canvas(small.width * zoom, small.height * zoom);
    const pen = Object.assign(large.getContext("2d"), { imageSmoothingEnabled: false });
    const mimeType = ["video/mp4;codecs=avc1", "video/webm"].find(MediaRecorder.isTypeSupported);
    const stream = large.captureStream();
    const recorder = new MediaRecorder(stream, { mimeType, videoBitsPerSecond: 3e6 });
    const filmed = new Promise((done) => (recorder.ondataavailable = ({ data }) => done(data)));
    recorder.start();
    const began = performance.now();
    for (const [number, pictures] of [...frames, frames.at(-1)].entries()) {
      pictures.forEach((picture, side) => small.getContext("2d").putImageData(picture, side * this.width, 0));
      pen.drawImage(small, 0, 0, large.width, large.height);
      await new Promise((done) => setTimeout(done, began + (1000 * (number + 1)) / this.fps - performance.now()));
    }
    recorder.stop();
    stream.getTracks().forEach((track) => track.stop());
    return withDuration(await filmed, performance.now() - began);
  }
}

// Firefox leaves a WebM's duration at 0, and some players then cannot seek in it.
async function withDuration(clip, milliseconds) {
  const bytes = new Uint8Array(await clip.arrayBuffer());
  const at = String.fromCharCode(...bytes.subarray(0, 256)).indexOf(`\x44\x89\x88${"\0".repeat(8)}`);
  if (at >= 0) new DataView(bytes.buffer).setFloat64(at + 3, milliseconds);
  return new Blob([bytes], { type: clip.type });
}
