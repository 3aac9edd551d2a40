"use strict";
// Names are only ever handled as text.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const one = (selector, within = document) => within.querySelector(selector);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Zooming and searching in a flame graph.
function wireFlame(flame) {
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
    graph.classList.toggle("zoomed", width(target) < 1);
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

// Reading a chart with the pointer or the keys. `zoom`, if given, takes a range in milliseconds.
function wireChart(chart, zoom) {
  const plot = one(".plot", chart);
  const bars = all("i", plot);
  const texts = [one("output", chart), ...all("li b", chart)];
  const resting = texts.map((text) => text.textContent);
  const time = (bar) => (Number(plot.dataset.from) + bar * plot.dataset.step) / 1000;
  let at = null; // the bar that is being read
  let anchor = null; // the bar at which a choice began

  const read = (bar) => {
    at = bar === null ? null : Math.max(0, Math.min(bars.length - 1, bar));
    const [first, last] = [Math.min(at, anchor ?? at), Math.max(at, anchor ?? at)];
    bars.forEach((each, i) => each.classList.toggle("chosen", at !== null && i >= first && i <= last));
    texts.forEach((text, i) => {
      if (at === null || i === 0) return (text.textContent = at === null ? resting[i] : bars[at].title);
      const layer = one(`.${text.parentNode.className}`, bars[at]);
      text.textContent = layer ? Number(layer.style.getPropertyValue("--v")).toFixed(2) : "";
    });
    return [time(first), time(last + 1)];
  };
  const drop = () => { anchor = null; read(null); };
  const finish = () => { const range = read(at); drop(); zoom?.(...range); };
  const under = (event) => {
    const box = plot.getBoundingClientRect();
    return Math.floor((event.clientX - box.left) / box.width * bars.length);
  };

  plot.onpointermove = (event) => read(under(event));
  plot.onpointerleave = plot.onpointercancel = plot.onblur = drop;
  plot.onpointerdown = (event) => {
    if (!zoom || event.button !== 0) return;
    plot.setPointerCapture(event.pointerId);
    read(under(event));
    anchor = at;
    read(at);
  };
  plot.onpointerup = () => (anchor === null || anchor === at ? drop() : finish());
  plot.onkeydown = (event) => {
    const from = at ?? bars.length;
    const to = {ArrowLeft: from - 1, ArrowRight: from + 1, PageUp: from - 10, PageDown: from + 10,
                Home: 0, End: bars.length}[event.key];
    if (event.key === "Escape") drop();
    if (event.key === "Enter" && at !== null) finish();
    if (to === undefined || event.altKey) return;
    event.preventDefault();
    anchor = event.shiftKey ? anchor ?? Math.min(from, bars.length - 1) : null;
    read(to);
  };
}

// The rest is for the page of `spinshim serve`. All of its state is in its address.
const REFRESH_MS = 3000;
let timer;
let loads = 0;
let shownAt = new Date();

function address(changes) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  return `?${query}`.replaceAll("%3A", ":");
}

function go(changes) {
  history.pushState(null, "", address({profile: one("#profile").value, ...changes}));
  load(true);
}

function zoomTo(from, until) {
  // By the server's clock, as the chart is.
  const ahead = one(".plot").dataset.zone * 1000;
  const iso = (ms) => new Date(ms).toISOString();
  const zone = ahead ? (ahead < 0 ? "-" : "+") + iso(Math.abs(ahead)).slice(11, 16) : "Z";
  const text = (ms) => iso(ms + ahead).replace(/(\.000)?Z/, zone);
  go({since: text(Math.min(from, Date.now() - 1000)), until: text(Math.ceil(until))});
}

const tell = (text, className = "") => Object.assign(one(".range output"), {textContent: text, className});
const isLive = () => !new URLSearchParams(location.search).get("until");

// An update would take away what the reader is using.
const isBusy = () => document.hidden || !getSelection().isCollapsed ||
  one(".chosen, .zoomed, .found, :is(.flame, .sites, .incidents):has(:focus-visible), #since:focus, #until:focus, :is(select:open)");

// A slow answer makes the next request wait longer, so the page costs its server little.
function plan(tookMs = 0) {
  clearTimeout(timer);
  if (isLive()) timer = setTimeout(load, Math.max(REFRESH_MS, 20 * tookMs));
}

async function load(asked = false) {
  const pause = () => { tell(`paused at ${shownAt.toLocaleTimeString()}`); plan(); };
  if (!asked && isBusy()) return pause();
  const [mine, began] = [++loads, performance.now()];
  clearTimeout(timer);
  const text = await fetch(location.href, {signal: AbortSignal.timeout(60000)})
    .then((response) => response.text()).catch(() => "");
  const page = new DOMParser().parseFromString(text, "text/html");
  if (mine !== loads) return;
  if (!one(".range", page)) {
    tell(`No answer. This is from ${shownAt.toLocaleTimeString()}.`, "lost");
    timer = setTimeout(load, REFRESH_MS);
    return;
  }
  if (!asked && isBusy()) return pause();
  const focused = document.activeElement.id;
  const title = (details) => all(".name", details).map((name) => name.textContent).join();
  const open = new Map(all("details").map((details) => [title(details), details.open]));
  for (const details of all("details", page)) details.open = open.get(title(details)) ?? details.open;
  one("main").replaceWith(one("main", page));
  document.title = page.title;
  shownAt = new Date();
  wire(performance.now() - began);
  document.getElementById(focused)?.focus({preventScroll: true});
}

const colours = {}; // for each chart, the labels that it last showed, by their colours

function keepColours(chart) {
  const labels = all("li:not(.c8)", chart).map((item) => item.title);
  const kept = (colours[chart.className] ?? []).map((label) => (labels.includes(label) ? label : null));
  labels.forEach((label, layer) => {
    if (!kept.includes(label)) kept[[...kept, null].indexOf(null)] = label;
    chart.style.setProperty(`--kept${layer}`, `var(--c${kept.indexOf(label)})`);
  });
  colours[chart.className] = kept;
}

function wireRange(form) {
  const plot = one(".plot");
  const from = plot?.dataset.from / 1000;
  const span = plot && all("i", plot).length * plot.dataset.step / 1000;
  const nav = make("nav");
  const button = (textContent, title, onclick) =>
    nav.appendChild(make("button", {type: "button", id: title, textContent, title, onclick}));
  for (const since of ["5m", "1h", "24h", "7d"])
    button(since, `The last ${since}`, () => go({since, until: ""})).ariaPressed =
      isLive() && form.since.value === since;
  if (plot) {
    button("\u2190", "Earlier", () => zoomTo(from - span / 2, from + span / 2));
    button("\u2212", "Zoom out", () => zoomTo(from - span, Math.min(Date.now(), from + 2 * span)));
    button("\u2192", "Later", () => zoomTo(from + span / 2, from + 1.5 * span));
    one(".timeline > label:last-of-type").after(make("small", {className: "how", textContent:
      "Drag to zoom, or use Shift with the arrow keys, and Enter."}));
  }
  form.append(nav, make("output"));
  tell(isLive() ? "live" : "", isLive() ? "live" : "");
  form.onsubmit = form.profile.onchange = (event) => {
    event.preventDefault();
    go({since: form.since.value, until: form.until.value});
  };
  for (const choice of all("[name=by]"))
    choice.onchange = () => { history.replaceState(null, "", address({by: choice.value})); };
  for (const time of all(".incidents time")) {
    const [began, ended] = [time.dataset.from / 1e6, time.dataset.until / 1e6];
    time.replaceChildren(make("a", {href: "", textContent: time.textContent, onclick: (event) => {
      event.preventDefault();
      zoomTo(Math.floor(began - 1) * 1000, Math.ceil(ended + 1) * 1000);
    }}));
  }
  onpopstate = () => load(true);
}

function wire(tookMs) {
  const form = one(".range");
  all(".flame").forEach(wireFlame);
  all(".chart").forEach((chart) => wireChart(chart, form && zoomTo));
  if (!form) return;
  all(".chart").forEach(keepColours);
  wireRange(form);
  plan(tookMs);
}

wire();
