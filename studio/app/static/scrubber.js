// The morph's slider. Every step is already in the page, so moving it needs no request.

function scrub() {
  const range = one("input[type=range]");
  if (!range) return;
  element.querySelectorAll(".step").forEach((step, index) => (step.hidden = index !== +range.value));
  one(".cursor").style.translate = `${(range.value / range.max) * one(".cursor").dataset.width}px`;
}
watch("value", scrub);
on("input", "input[type=range]", scrub);
on("click", "[data-step]", (button) => {
  one("input[type=range]").value = button.dataset.step;
  scrub();
});
