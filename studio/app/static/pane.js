// Shared by all panes, and run once for each. Gradio provides `element`, `props`, `trigger`, `watch`.
// A pane triggers "open" and "keep" with a grain's key, "act" with an action, and "upload" with a
// batch's key.

const one = (selector) => element.querySelector(selector);

// Delegate events: call `handle` with the target, or its nearest ancestor, that matches `selector`.
function on(type, selector, handle) {
  element.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });
}

// Show an error toast, for failures outside Gradio's events.
function complain(text) {
  const toast = Object.assign(document.createElement("div"), { className: "complaint" });
  toast.textContent = text;
  toast.role = "alert";
  toast.onclick = () => toast.remove();
  document.body.append(toast);
  setTimeout(() => toast.remove(), 10000);
}

// Fetch JSON, or throw an error whose message can be shown to the user.
async function ask(address, options) {
  const reply = await fetch(address, options).catch(() => {
    throw new Error("the studio does not answer; is it still running?");
  });
  if (!reply.ok) throw new Error(reply.status === 422 ? "type a number" : await reply.text());
  return reply.json();
}

// Return a pointer event's position in the SVG's coordinates.
function placeIn(svg, event) {
  return new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
}

on("click", "[data-open]", (button) => {
  trigger("open", button.dataset.open);
  scrollTo(0, 0);
});
on("click", "[data-keep]", (button) => trigger("keep", button.dataset.keep));
on("click", "[data-action]", ({ dataset: { action, value, confirm: warning, prompt: question, now } }) => {
  if (warning && !confirm(warning)) return;
  trigger("act", { action, value, text: question && prompt(question, now) });
});

async function filesUnder(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...to) => entry.file(...to))]];
  const [reader, files] = [entry.createReader(), []];
  for (let some; (some = await new Promise((...to) => reader.readEntries(...to))).length; ) {
    for (const inner of some) files.push(...(await filesUnder(inner)));
  }
  return files;
}

function checkLimits({ mostBytes, mostBatchBytes, mostFiles }, files) {
  const large = files.find(([name, file]) => file.size > +mostBytes && !/\.zip$/i.test(name));
  if (large) throw new Error(`${large[0]}: is over the limit of ${mostBytes / 1e6} MB a file`);
  if (files.length > +mostFiles || files.reduce((sum, [, file]) => sum + file.size, 0) > +mostBatchBytes) {
    throw new Error(`an upload may have ${mostBatchBytes / 1e9} GB and ${mostFiles} files in all`);
  }
  if (!files.length) throw new Error("there are no files in that");
}

// Upload [relative path, file] pairs as one batch, three at a time, skipping hidden files.
async function send(zone, files) {
  const batch = [...crypto.getRandomValues(new Uint8Array(8))]
    .map((byte) => byte.toString(16).padStart(2, "0"))
    .join("");
  const left = files.filter(([name]) => !/(^|\/)(\.|__MACOSX)/.test(name));
  const count = left.length;
  try {
    checkLimits(zone.dataset, left);
    const lane = async () => {
      for (let next; (next = left.pop()); ) {
        zone.dataset.busy = count > 1 ? `Reading ${count - left.length} of ${count}…` : "Reading…";
        const address = `/studio/uploads/${batch}?name=${encodeURIComponent(next[0])}`;
        await ask(address, { method: "PUT", body: next[1] });
      }
    };
    await Promise.all([lane(), lane(), lane()]);
    trigger("upload", batch);
  } catch (error) {
    left.length = 0;
    complain(error.message);
  }
  delete zone.dataset.busy;
}

on("change", ".drop input", (input) => {
  send(input.closest(".drop"), [...input.files].map((file) => [file.webkitRelativePath || file.name, file]));
  input.value = "";
});
// The whole pane accepts drops. Ignore drops elsewhere, or the browser would navigate to the file.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
element.addEventListener("dragover", () => one(".drop")?.classList.add("over"));
element.addEventListener("dragleave", () => one(".drop")?.classList.remove("over"));
element.addEventListener("drop", async ({ dataTransfer }) => {
  const [zone, items] = [one(".drop"), [...dataTransfer.items].filter((item) => item.kind === "file")];
  if (!zone || !items.length) return;
  zone.classList.remove("over");
  const found = items.map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry ? filesUnder(entry) : [[file.name, file]];
  });
  send(zone, (await Promise.all(found)).flat());
});
