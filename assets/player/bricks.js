// The real bricks, to stand beside its dream. It follows datasets/simulators/bricks.py to the pixel,
// but stands still once the game is over.
const [SIDE, LEFT, RIGHT, TOP, WALL_TOP, COLUMNS] = [64, 4, 60, 12, 20, 7];
const [PADDLE_ROW, PADDLE_WIDTH, BALL] = [58, 14, 2];
const COLOURS = [[240, 80, 70], [250, 160, 50], [90, 205, 100]];
const DIGITS = [
  "### .#. ### ### #.# ### ### ### ### ###",
  "#.# ##. ..# ..# #.# #.. #.. ..# #.# #.#",
  "#.# .#. ### .## ### ### ### ..# ### ###",
  "#.# .#. #.. ..# ..# ..# #.# .#. #.# ..#",
  "### ### ### ### ..# ### ### .#. ### ###",
].map((row) => row.split(" "));
const HEART = ["#..#", "####", "####", ".##."];

export function step(state, action) {
  let { paddle, x, y, dx, dy, pause, lives, wall, crumbling } = state;
  if (!lives || (!wall.includes(true) && crumbling === null)) return state;
  [paddle, crumbling] = [Math.min(Math.max(paddle + [0, -2, 2][action], LEFT), RIGHT - PADDLE_WIDTH), null];
  const middle = paddle + (PADDLE_WIDTH - BALL) / 2;
  if (pause) {
    if (!--pause) [x, y, dx, dy] = [middle, PADDLE_ROW - BALL, middle < SIDE / 2 ? 1 : -1, -2];
    return { paddle, x, y, dx, dy, pause, lives, wall, crumbling };
  }
  if (dy > 0 && y === PADDLE_ROW - BALL && Math.abs(x - middle) < (PADDLE_WIDTH + BALL) / 2) {
    [dx, dy] = [(x > middle ? 1 : -1) * (Math.abs(x - middle) > 3 ? 2 : 1), -2];
  }
  if (x + dx < LEFT || x + dx > RIGHT - BALL) dx = -dx;
  if (y + dy < TOP) dy = -dy;
  [x, y] = [x + dx, y + dy];
  const brick = COLUMNS * ((y - WALL_TOP) >> 2) + ((x + (dx > 0) - LEFT) >> 3);
  if (y >= SIDE) [lives, pause] = [lives - 1, 2];
  else if (wall[brick]) [wall, crumbling, dy] = [wall.with(brick, false), brick, -dy];
  return { paddle, x, y, dx, dy, pause, lives, wall, crumbling };
}

export function draw({ paddle, x, y, lives, wall, crumbling }, court) {
  const frame = court.slice();
  const block = (left, top, width, height, colour) => {
    for (let row = top; row < Math.min(top + height, SIDE); row++) {
      for (let column = left; column < left + width; column++) frame.set(colour, 3 * (row * SIDE + column));
    }
  };
  const glyph = (left, top, rows, colour) =>
    rows.forEach((row, down) => [...row].forEach((mark, across) => mark === "#" && block(left + across, top + down, 1, 1, colour)));
  wall.forEach((stands, brick) => {
    const row = Math.floor(brick / COLUMNS);
    if (stands || brick === crumbling) block(LEFT + 8 * (brick % COLUMNS), WALL_TOP + 4 * row, 7, 3, stands ? COLOURS[row] : [140, 110, 150]);
  });
  const score = wall.filter((stands, brick) => !stands && brick !== crumbling).length;
  [Math.floor(score / 10), score % 10].forEach((digit, place) => glyph(4 + 4 * place, 2, DIGITS.map((row) => row[digit]), [255, 205, 70]));
  for (let life = 0; life < lives; life++) glyph(40 + 8 * life, 3, HEART, [255, 95, 150]);
  block(paddle, PADDLE_ROW, PADDLE_WIDTH, 2, [70, 225, 255]);
  block(x, y, BALL, BALL, [255, 255, 255]);
  return frame;
}
