// The Explore sliders. During a drag, fetch unmeasured previews, one at a time and always for the
// newest position. On release, request the measured edit, whose HTML replaces the whole pane.

const ranges = () => [...element.querySelectorAll("input[type=range]")];
const post = (verb, body) =>
  ask(`/studio/tabs/${one("[data-tab]").dataset.tab}/${verb}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
let [wanted, drawing, dragging, settling, renders] = [null, false, false, false, 0];
const moves = [];

async function glimpse() {
  wanted = Object.fromEntries(ranges().map(({ name, value }) => [name, +value]));
  if (drawing) return;
  for (drawing = true; wanted; ) {
    const [positions, render] = [wanted, renders];
    wanted = null;
    const picture = await post("glimpse", positions).catch(() => null);
    if (!picture || render !== renders) continue;
    const image = one(".stage img");
    image.src = picture.source;
    image.style.width = picture.width;
    one(".stage").style.background = picture.ground;
  }
  drawing = false;
}

async function move(next) {
  const last = moves.at(-1);
  if (next.action === "set" && last?.action === "set" && last.trait === next.trait) moves.pop();
  moves.push(next);
  if (settling) return;
  let html = props.value;
  one(".bench").ariaBusy = "true";
  for (settling = true; moves.length; ) {
    html = await post("move", moves.shift()).then(
      (reply) => reply.html,
      (error) => (complain(error.message), html),
    );
  }
  settling = false;
  if (dragging) return;
  [wanted, renders] = [null, renders + 1];
  props.value = `${html.replace(/<!--\d+-->$/, "")}<!--${renders}-->`; // Gradio redraws only if the value changes.
  requestAnimationFrame(sync);
}

// Copy each input's value attribute to its value: once edited, an input ignores the attribute.
function sync() {
  for (const input of element.querySelectorAll("input")) input.value = input.defaultValue;
}
watch("value", sync);

on("input", "input[type=range]", (range) => {
  dragging = true;
  one(".bench").ariaBusy = "true";
  one(`input[type=number][name=${range.name}]`).value = +(+range.value).toPrecision(3);
  glimpse();
});
function settle({ name, value }) {
  dragging = false;
  move({ action: "set", trait: name, value: value === "" ? null : +value });
}
on("change", "input", settle);
// A slider released where it started fires no change event.
on("pointerup", "input[type=range]", (range) => setTimeout(() => dragging && settle(range)));
on("click", "[data-move]", ({ dataset }) => move({ action: dataset.move, trait: dataset.trait }));
