on("input", "input[type=search]", (search) => {
  const words = search.value.toLowerCase().replaceAll("_", " ").split(" ");
  for (const tile of element.querySelectorAll(".tile")) {
    tile.hidden = !words.every((word) => tile.textContent.toLowerCase().includes(word));
  }
});
on("click", ".tile", (tile) => {
  for (const other of element.querySelectorAll(".tile")) other.ariaPressed = other === tile;
});
