"use strict";
// Zooming and searching in the flame graphs. Names are only ever handled as text.
for (const flame of document.querySelectorAll(".flame")) {
  const graph = flame.querySelector(".boxes");
  const status = flame.querySelector("output");
  const search = flame.querySelector("input");
  const hint = status.textContent;
  const boxes = [...graph.children];
  const start = (box) => Number(box.style.getPropertyValue("--x"));
  const width = (box) => Number(box.style.getPropertyValue("--w"));
  let resting = hint;

  const zoom = (target) => {
    graph.style.setProperty("--from", start(target));
    graph.style.setProperty("--span", width(target));
  };

  const find = () => {
    const wanted = search.value.toLowerCase();
    const found = boxes.filter((box) =>
      box.classList.toggle("found", wanted !== "" && box.textContent.toLowerCase().includes(wanted)));
    // A match below another match is the same waiting, and counts once.
    let share = 0;
    let end = 0;
    for (const box of found.sort((one, other) => start(one) - start(other))) {
      const boxEnd = Math.max(end, start(box) + width(box));
      share += boxEnd - Math.max(end, start(box));
      end = boxEnd;
    }
    resting = wanted ? `Matches cover ${(100 * share).toFixed(1)}% of all.` : hint;
    status.textContent = resting;
  };

  for (const box of boxes) {
    box.onclick = () => zoom(box);
    box.onmouseenter = box.onfocus = () => { status.textContent = box.title; };
  }
  graph.onmouseleave = () => { status.textContent = resting; };
  search.oninput = find;
}
