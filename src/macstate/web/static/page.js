import { call, chosen, dropped, upload } from "./server.js";

const $ = id => document.getElementById(id);
// Users' names reach the page only as text nodes and properties.
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const MAIN = ["samples", "group", "control", "replicate", "label", "study", "ligand", "dose", "cells", "nuclear", "reporter", "stimulus_frame", "pixel_um", "frame_minutes"];
// Results that are the next analysis's data, and the files that it looks for beside them.
const NEXT = {
  "traces.csv": { label: "Analyse these traces", kind: "traces", beside: [] },
  "tracks.csv": { label: "Analyse these tracks", kind: "tracks", beside: ["outlines.csv", "summary.json"] },
  "scores.csv": { label: "Test against survival", kind: "scores", beside: ["summary.json"], after: "profile" },
};
const setup = call("GET", "forms");
let offer, run, found, values, task = new AbortController();

function busy(doing, percent) {
  $("activity").hidden = !doing;
  $("start").disabled = Boolean(doing);
  $("doing").textContent = doing ?? "";
  percent == null ? $("progress").removeAttribute("value") : $("progress").value = percent;
}

// One thing happens at a time: a new action ends the page's wait for the last one.
const action = work => async event => {
  task.abort();
  const { signal } = task = new AbortController();
  $("error").hidden = true;
  try {
    await work(signal, event);
  } catch (error) {
    if (signal.aborted) return;
    Object.assign($("error"), { hidden: false, textContent: error.message }).scrollIntoView({ block: "nearest" });
  }
  if (!signal.aborted) busy();
  listRuns();
};

async function enter(record) {
  offer = await setup;
  [run, found, values] = [record, { facts: [], columns: {}, corrections: [] }, { ...record.values }];
  history.replaceState(null, "", `#${run.id}`);
  $("setup").hidden = $("result").hidden = true;
}

async function send(role, files, signal) {
  if (files.reduce((sum, { file }) => sum + file.size, run.bytes) > offer.most_bytes)
    throw new Error(`A run takes ${offer.most_bytes / 1e9} GB at most. Use the command line, or start the page with a higher --upload-gb.`);
  busy("Copying", 0);
  run = await upload(run.id, role, files, offer.piece_bytes, percent => busy("Copying", percent), signal);
}

async function begin(files, signal, kind = "") {
  if (!files.length) throw new Error("That holds no files.");
  await enter(await call("POST", "runs", null, signal));
  await send("data", files, signal);
  await detect(kind, signal);
  $("start").disabled = false;
  $("start").focus({ preventScroll: true });
}

async function detect(kind, signal) {
  if (!run.files.data) return showSetup(kind);
  busy("Reading");
  const corrections = Object.fromEntries(found.corrections.map(name => [name, values[name]]));
  try {
    found = await call("POST", `runs/${run.id}/detect`, { kind, values: corrections }, signal);
    if (found.problem) throw new Error(found.problem);
  } finally {
    if (!signal.aborted) showSetup(found.kind || kind);
  }
}

function showSetup(kind) {
  const analysis = $("setup").hidden ? run.analysis : $("analysis").value;
  $("names").textContent = kind === "simulation" ? "The NF-κB network" : title(run);
  $("facts").replaceChildren(...found.facts.map(fact => make("li", {}, fact)));
  Object.assign($("kind"), { value: kind, disabled: !run.files.data });
  $("analysis").replaceChildren(...(offer.kinds[kind] ?? []).map(({ name }) => make("option", { selected: name === analysis }, name)));
  $("setup").hidden = false;
  showFields();
  $("correct").open ||= Boolean(found.problem);
}

const currentForm = () => offer.kinds[$("kind").value]?.find(({ name }) => name === $("analysis").value);

function showFields() {
  const focused = document.activeElement.id, form = currentForm();
  const places = { main: $("main"), correct: $("correct").lastChild, more: $("more").lastChild };
  $("about").textContent = form?.help ?? "";
  for (const place of Object.values(places)) place.replaceChildren();
  const order = ({ name }) => (MAIN.indexOf(name) + 1 || 99);
  for (const field of (form?.fields ?? []).toSorted((a, b) => order(a) - order(b))) {
    const place = field.required || MAIN.includes(field.name) ? "main" : found.corrections.includes(field.name) ? "correct" : "more";
    const control = Object.assign(field.control === "file" ? fileControl(field) : valueControl(field), { id: `field-${field.name}` });
    const label = field.name === "samples" ? "sample sheet" : field.label;
    places[place].append(make("label", {}, make("span", {}, field.required ? `${label} (needed)` : label), control, make("small", {}, field.help)));
  }
  for (const name of ["correct", "more"]) $(name).hidden = !places[name].children.length;
  if (focused) $(focused)?.focus();
}

function fileControl({ name, folder }) {
  const change = files => action(async signal => {
    run = await call("DELETE", `runs/${run.id}/files/${name}`, null, signal);
    if (files.length) await send(name, files, signal);
    await detect($("kind").value, signal);
  })();
  if (run.files[name]) return make("button", { type: "button", onclick: () => change([]) }, `Remove ${run.files[name]}`);
  return make("input", { type: "file", webkitdirectory: folder, onchange: ({ target }) => change(chosen(target)) });
}

function valueControl(field) {
  const { name, control } = field;
  const onchange = ({ target }) => {
    values[name] = control === "flag" ? target.checked : target.value;
    if (found.corrections.includes(name)) action(signal => detect($("kind").value, signal))();
    else if (control === "column") showFields();
  };
  if (control === "flag") return make("input", { type: "checkbox", checked: values[name] ?? field.default === true, onchange });
  const levels = found.columns[currentForm().fields.some(({ name }) => name === "label") ? values.label : values.group];
  const choices = control === "column" ? Object.keys(found.columns) : control === "level" ? levels : field.choices.length ? field.choices : null;
  if (!choices) return make("input", { type: "text", value: values[name] ?? "", placeholder: field.default ?? "", onchange });
  if (!choices.includes(values[name])) delete values[name];
  const none = make("option", { value: "" }, field.default ? `${field.default} (default)` : choices.length ? "" : "add a sample sheet first");
  return make("select", { onchange }, none, ...choices.map(choice => make("option", { value: choice, selected: choice === values[name] }, choice)));
}

async function start(analysis, signal) {
  $("result").hidden = true;
  run = await call("POST", `runs/${run.id}/start`, { analysis, values }, signal);
  await watch(signal);
}

async function watch(signal) {
  for (let wait = 50; ["waiting", "running"].includes(run.status); wait = Math.min(wait + 2, 1000)) {
    busy(run.status === "waiting" ? "Waiting for other runs" : "Running", run.percent);
    await new Promise(resolve => setTimeout(resolve, wait));
    run = await call("GET", `runs/${run.id}`, null, signal);
  }
  if (run.status === "done") showResult();
  else if (run.message) throw new Error(run.message);
}

function showResult() {
  const leadsOn = name => Object.hasOwn(NEXT, name) && (NEXT[name].after ?? run.analysis) === run.analysis;
  const address = name => `runs/${run.id}/out/${encodeURIComponent(name)}`;
  $("zip").href = `runs/${run.id}/results.zip`;
  $("open").href = $("report").src = address("report.html");
  $("downloads").replaceChildren(...run.results.filter(name => name !== "report.html").map(name => make("a", { href: address(name) }, name)));
  $("next").replaceChildren(...run.results.filter(leadsOn).map(name => make("button", {
    onclick: action(async signal => {
      const carry = async name => ({ file: await (await fetch(address(name), { signal })).blob(), names: ["results", name] });
      const { kind, beside } = NEXT[name];
      const files = await Promise.all(run.results.filter(other => [name, ...beside].includes(other)).map(carry));
      await begin(files.length > 1 ? files : [{ ...files[0], names: [name] }], signal, kind);
    }),
  }, NEXT[name].label)));
  $("shell").textContent = run.shell;
  $("python").textContent = run.python;
  $("result").hidden = false;
  $("result").firstElementChild.focus();
  $("result").scrollIntoView();
}

function title({ files: { data = [] }, analysis }) {
  if (!data.length) return analysis ? "Simulated data" : "No files";
  return data.length > 3 ? `${data[0]} and ${data.length - 1} more` : data.join(", ");
}

async function listRuns() {
  const runs = await call("GET", "runs").catch(() => []);
  const rows = runs.map(record => {
    const when = new Date(1000 * record.created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const remove = async () => {
      if (!confirm(`Delete this run of ${title(record)}, with its results? Your own files are not touched.`)) return;
      if (record.id === run?.id) {
        task.abort();
        busy();
        $("setup").hidden = $("result").hidden = true;
        history.replaceState(null, "", location.pathname);
      }
      await call("DELETE", `runs/${record.id}`).finally(listRuns);
    };
    const link = make("a", { href: `#${record.id}` }, title(record));
    const state = record.analysis ? `${record.analysis}, ${record.status}` : "not run yet";
    return make("li", {}, make("span", {}, link, ` · ${state} · ${when}`), make("button", { ariaLabel: `Delete ${title(record)}`, onclick: remove }, "Delete"));
  });
  $("earlier").hidden = !runs.length;
  $("earlier").querySelector("ul").replaceChildren(...rows);
}

const reopen = action(async signal => {
  if (!location.hash) return;
  await enter(await call("GET", `runs/${encodeURIComponent(location.hash.slice(1))}`, null, signal));
  try {
    await watch(signal);
  } finally {
    const kind = Object.keys(offer.kinds).find(kind => offer.kinds[kind].some(({ name }) => name === run.analysis));
    found.corrections = Object.keys(values);
    if ((run.files.data || kind === "simulation") && !signal.aborted) await detect(kind ?? "", signal);
  }
});

for (const input of [$("files"), $("folder")]) input.onchange = action(signal => {
  const files = chosen(input);
  input.value = "";
  return begin(files, signal);
});
document.ondragover = event => { event.preventDefault(); $("drop").classList.add("over"); };
document.ondragleave = () => $("drop").classList.remove("over");
document.ondrop = event => {
  $("drop").classList.remove("over");
  if (event.target.matches?.(".fields input[type=file]")) return;
  event.preventDefault();
  action(async signal => begin(await dropped(event.dataTransfer), signal))();
};
$("demo").onclick = action(async signal => {
  await enter(await call("POST", "runs", null, signal));
  await start("demo", signal);
});
$("simulate").onclick = action(async signal => {
  await enter(await call("POST", "runs", null, signal));
  showSetup("simulation");
});
$("kind").onchange = action(signal => {
  [values, found] = [{}, { facts: [], columns: {}, corrections: [] }];
  return detect($("kind").value, signal);
});
$("analysis").onchange = showFields;
$("setup").onsubmit = action((signal, event) => {
  event.preventDefault();
  if (!currentForm()) throw new Error("First say what kind of data this is.");
  return start($("analysis").value, signal);
});
$("cancel").onclick = action(async signal => {
  run = await call("POST", `runs/${run.id}/cancel`, null, signal);
  await watch(signal);
});
window.onhashchange = reopen;
reopen();
setup.then(({ most_bytes, folder }) => {
  $("limit").textContent = `CSV, Excel, h5ad, 10x, Seurat, TIFF, TrackMate and more, up to ${most_bytes / 1e9} GB a run.`;
  $("kept").textContent = `They are kept in ${folder} until you delete them.`;
});
