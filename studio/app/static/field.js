// The micrograph viewer. A click picks a grain or, after "Measure a scale bar", one end of the bar.

let ends = null; // The bar's ends clicked so far, or null when no bar is being measured.

function setEnds(next) {
  ends = next;
  one(".viewer").dataset.step = ends ? ends.length : "";
  one(".measuring").setAttribute("points", (ends ?? []).concat(ends ?? []).join(" "));
  if (ends?.length === 2) one("[name=length]").focus();
}
let shown = null;
// After a redraw, stop measuring, and reset the zoom if the photograph has changed.
watch("value", () => {
  ends = null;
  if (shown === (shown = one(".viewer image")?.getAttribute("href")) || !shown) return;
  element.style.setProperty("--zoom", (one("[name=zoom]").value = 1));
});

on("click", "[data-bar]", () => setEnds(ends ? null : []));
on("click", ".viewer svg", (svg, event) => {
  const { x, y } = placeIn(svg, event);
  if (ends) setEnds([...(ends.length === 1 ? ends : []), [x, y]]);
  else trigger("act", { action: "pick", x, y });
});
on("submit", "form", (form, event) => {
  event.preventDefault();
  trigger("act", { action: form.name, text: form.querySelector("input").value, points: ends });
});
on("input", "[name=zoom]", (zoom) => {
  const frame = one(".frame");
  const middle = [
    (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth,
    (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight,
  ];
  element.style.setProperty("--zoom", zoom.value);
  frame.scrollLeft = middle[0] * frame.scrollWidth - frame.clientWidth / 2;
  frame.scrollTop = middle[1] * frame.scrollHeight - frame.clientHeight / 2;
});
