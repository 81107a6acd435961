// Shows the token of the patch that was tapped, and marks that patch in all four grids.
// Gradio runs this once, with `element` as the result's container.
element.addEventListener("click", (event) => {
  const tapped = event.target.closest(".frame");
  if (!tapped) return;
  const result = tapped.closest(".tappable");
  const [rows, columns, digits, levels] = ["rows", "columns", "digits", "levels"].map((name) =>
    Number(result.dataset[name]),
  );
  const box = tapped.getBoundingClientRect();
  const cell = (offset, length, count) =>
    Math.max(0, Math.min(count - 1, Math.floor((offset / length) * count)));
  const row = cell(event.clientY - box.top, box.height, rows);
  const column = cell(event.clientX - box.left, box.width, columns);

  let token;
  for (const frame of result.querySelectorAll(".frame")) {
    const same = frame.dataset.number === tapped.dataset.number;
    frame.querySelector("i").style.cssText = same
      ? `display:block; left:${(100 * column) / columns}%; top:${(100 * row) / rows}%;` +
        `width:${100 / columns}%; height:${100 / rows}%`
      : "";
    if (same && frame.dataset.tokens) {
      token = Number(frame.dataset.tokens.split(",")[row * columns + column]);
    }
  }
  const spelled = Array.from({ length: digits }, (_, n) => Math.floor(token / levels ** n) % levels);
  result.querySelector(".token").textContent =
    `Frame ${tapped.dataset.index}, row ${row}, column ${column}: ` +
    `token ${token}, digits ${spelled.join(" ")}`;
});
