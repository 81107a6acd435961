// Picks a patch, tells its token, and copies tokens between patches.
// Gradio runs this once, with `element` as the close-up's container and `server` to decode.
const view = element.closest(".sides");
const find = (selector) => view.querySelector(selector);
const MOVES = { ArrowLeft: [0, 0, -1], ArrowRight: [0, 0, 1], ArrowUp: [0, -1, 0], ArrowDown: [0, 1, 0], PageUp: [-1, 0, 0], PageDown: [1, 0, 0] };
const within = (value, count) => Math.max(0, Math.min(count - 1, Math.floor(value)));
let source, facts, at, copied, edited;

// A new result begins afresh.
function current() {
  if (source !== find(".close-up").dataset.facts) {
    source = find(".close-up").dataset.facts;
    [facts, at, copied, edited] = [JSON.parse(source), [0, 0, 0], null, null];
  }
  return [facts.tokens.length, facts.tokens[0].length, facts.tokens[0][0].length];
}

function restore() {
  edited = null;
  for (const frame of view.querySelectorAll(".close-up .frame")) {
    frame.dataset.number = at[0];
    frame.firstChild.src = find(`.panels [data-kind=${frame.dataset.kind}][data-number="${at[0]}"] img`).src;
  }
}

function pick(place) {
  const [sizes, before] = [current(), at[0]];
  const [number, row, column] = (at = place.map((value, axis) => within(value, sizes[axis])));
  if (number !== before) restore();
  const [height, width] = [100 / sizes[1], 100 / sizes[2]];
  for (const frame of view.querySelectorAll(".frame")) {
    const box = `display:block; left:${column * width}%; top:${row * height}%; width:${width}%; height:${height}%`;
    frame.lastChild.style.cssText = +frame.dataset.number === number ? box : "";
  }
  const token = (edited ?? facts.tokens[number])[row][column];
  const digits = Array.from({ length: facts.digits }, (_, n) => Math.floor(token / facts.levels ** n) % facts.levels);
  const more = edited ? " The error is that of the unchanged frame." : copied === null ? "" : ` Token ${copied} is copied.`;
  find(".token").style.translate = "";
  find(".token").textContent = `Frame ${facts.indices[number]}, row ${row}, column ${column}: token ${token}, digits ${digits.join(" ")}.${more}`;
  find("[data-do=paste]").disabled = copied === null;
  find("[data-do=undo]").disabled = !edited;
  return token;
}

async function paste() {
  const mine = (edited = structuredClone(edited ?? facts.tokens[at[0]]));
  mine[at[1]][at[2]] = copied;
  const drawn = await server.decode({ world: facts.world, tokens: mine }).catch(() => null);
  if (edited !== mine) return;
  if (!drawn || drawn.error) return (find(".token").textContent = drawn?.error ?? "The server cannot be reached.");
  for (const [kind, url] of Object.entries(drawn)) find(`.close-up [data-kind=${kind}] img`).src = url;
}

view.addEventListener("click", (event) => {
  const [frame, order] = [event.target.closest(".frame"), event.target.dataset.do];
  if (!frame && !order) return;
  const [, rows, columns] = current();
  if (frame) {
    const box = frame.getBoundingClientRect();
    pick([+frame.dataset.number, (rows * (event.clientY - box.top)) / box.height, (columns * (event.clientX - box.left)) / box.width]);
    // If the readout's own place is out of sight, it floats beside the finger.
    const home = find(".token").getBoundingClientRect();
    const top = event.clientY > home.height + 40 ? event.clientY - home.height - 30 : event.clientY + 30;
    if (home.top < 0 || home.bottom > innerHeight || Math.abs(top - home.top) > screen.availHeight / 2) find(".token").style.translate = `0 ${top - home.top}px`;
    return;
  }
  if (order === "copy") copied = pick(at);
  if (order === "paste") paste();
  if (order === "undo") restore();
  pick(at);
});

view.addEventListener("keydown", (event) => {
  if (!(event.key in MOVES && event.target.matches(".close-up"))) return;
  event.preventDefault();
  current();
  pick(at.map((value, axis) => value + MOVES[event.key][axis]));
});
