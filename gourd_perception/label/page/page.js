// The server holds all state but the place in the list, and that is in the address, so a reload loses nothing.
const element = (id) => document.getElementById(id);
let overview, current, shownFrame;

async function call(name, values = {}) {
  const response = await fetch(name, { method: "POST", body: JSON.stringify(values) }).catch(() => null);
  if (!response || response.status > 400) throw new Error("Not saved. Start gourd grade again, and open its new address.");
  const reply = await response.json();
  if (!response.ok) throw new Error(reply);
  return reply;
}

// Actions run in turn, so quick key presses land on successive fruit.
let queue = Promise.resolve(), waiting = 0;
function act(action) {
  document.body.ariaBusy = ++waiting > 0;
  queue = queue
    .then(action)
    .catch((error) => say(error.message, true))
    .finally(() => (document.body.ariaBusy = --waiting > 0));
}

function say(text, isError = false) {
  element("message").textContent = text;
  element("message").className = isError ? "error" : "";
}

function nextUngraded(after) {
  const start = overview.fruit.findIndex((fruit) => fruit.id === after) + 1;
  const ahead = [...overview.fruit.slice(start), ...overview.fruit.slice(0, start)];
  return (ahead.find((fruit) => !fruit.graded) ?? ahead[0])?.id;
}

async function show(id, frame) {
  overview = await call("overview");
  const find = (wanted) => overview.fruit.find((fruit) => fruit.id === wanted);
  current = find(id) ?? find(nextUngraded());
  history.replaceState(null, "", `#${current?.id ?? ""}`);
  const graded = overview.fruit.filter((fruit) => fruit.graded).length;
  document.title = element("title").textContent = overview.title;
  Object.assign(element("progress"), { max: overview.fruit.length || 1, value: graded });
  element("count").textContent = `${graded} of ${overview.fruit.length} graded`;
  say(overview.last_answer && `Saved: ${overview.last_answer}`);
  showKeys();

  const { views, frames, size_m } = current ? await call("describe_fruit", { fruit: current.id }) : { views: [] };
  const size = size_m ? size_m.map((metres) => Math.round(1000 * metres)).join(" × ") + " mm" : "not measured";
  element("fruit").textContent = current
    ? `Fruit ${current.id}: ${current.name}${current.graded ? "" : "?"} · ${size} · in ${frames} frame${frames > 1 ? "s" : ""}`
    : "No fruit yet";
  element("views").replaceChildren(...views.map(closeUp));
  await showFrame(frame ?? views[0]?.frame ?? overview.frames[0]);
}

async function showFrame(name) {
  const view = await call("describe_frame", { frame: name });
  shownFrame = name;
  element("frame").textContent = `${name} · ${overview.frames.indexOf(name) + 1} of ${overview.frames.length}`;
  const svg = picture(view, [0, 0, ...view.size], view.labels, (point, event) => {
    const fruit = Number(event.target.dataset.fruit);
    act(async () => {
      if (!fruit) say("Outlining…");
      await show(fruit || (await call("add", { frame: name, ...point })), name);
    });
  });
  element("whole").replaceChildren(svg);
}

function closeUp(view) {
  const label = view.labels.find((entry) => entry.fruit === current.id);
  const [left, top, right, bottom] = label.box, margin = 0.12 * Math.max(right - left, bottom - top);
  const box = [left - margin / 2, top - margin, right - left + margin, bottom - top + 2 * margin];
  return picture(view, box, [label], (point, event) =>
    act(async () => {
      say("Outlining…");
      await call("mend", { fruit: label.fruit, frame: view.frame, ...point, adds: !event.shiftKey });
      await show(label.fruit, view.frame);
    }),
  );
}

function picture(view, box, labels, onClick) {
  const make = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  const svg = make("svg", { viewBox: box.join(" ") });
  svg.append(make("image", { href: `image/${encodeURIComponent(view.frame)}`, width: view.size[0], height: view.size[1] }));
  for (const { fruit, graded, polygons } of labels) {
    const look = fruit === current?.id ? "current" : graded ? "graded" : "";
    svg.append(...polygons.map((points) => make("polygon", { points: points.join(" "), class: look, "data-fruit": fruit })));
  }
  svg.onclick = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    onClick({ x, y }, event);
  };
  return svg;
}

function answer(name, values = {}) {
  return async () => {
    if (!current) return;
    const next = nextUngraded(current.id);
    await call(name, { fruit: current.id, ...values });
    await show(next);
  };
}

const around = (list, item, step) => list.at((list.indexOf(item) + step) % list.length);
const moves = {
  arrowleft: () => show(around(overview.fruit, current, -1)?.id),
  arrowright: () => show(around(overview.fruit, current, 1)?.id),
  arrowup: () => showFrame(around(overview.frames, shownFrame, -1)),
  arrowdown: () => showFrame(around(overview.frames, shownFrame, 1)),
};

function answers() {
  return [
    ...overview.classes.map((name, index) => ({ key: index < 9 ? String(index + 1) : "", name, action: answer("grade", { name }) })),
    { key: "x", name: "no fruit", action: answer("reject") },
    { key: "u", name: "undo", action: async () => show(await call("undo")) },
  ];
}

function showKeys() {
  const buttons = answers().map(({ key, name, action }, index) => {
    const button = document.createElement("button");
    if (key) button.append(Object.assign(document.createElement("kbd"), { textContent: key }));
    button.append(` ${name}`);
    if (overview.classes[index] === current?.name) button.className = current?.graded ? "graded" : "proposed";
    button.onclick = () => act(action);
    return button;
  });
  element("keys").replaceChildren(...buttons);
}

addEventListener("keydown", (event) => {
  if (!overview || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  // A key that is held down must not grade fruit that nobody has seen.
  const action = moves[key] ?? (!event.repeat && answers().find((entry) => entry.key === key)?.action);
  if (!action) return;
  event.preventDefault();
  act(action);
});

act(() => show(Number(location.hash.slice(1))));
