function look(svg, event) {
  const { x, y } = placeIn(svg, event);
  one(".probe").setAttribute("transform", `translate(${x} ${y})`);
  trigger("act", { x, y: -y });
}
on("pointerdown", "svg", look);
on("pointermove", "svg", (svg, event) => event.buttons && look(svg, event));
