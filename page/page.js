// Passes the form to the verifier, and shows what it answers. It decides nothing itself.
const form = document.querySelector("form");
const fields = form.elements;
const [progress, result, frame, saveLink] = ["progress", "result", "report", "save"].map((id) =>
  document.getElementById(id),
);
const verifier = Uint8Array.from(atob(document.getElementById("verifier").textContent), (c) => c.charCodeAt(0));
const workerUrl = URL.createObjectURL(new Blob([document.getElementById("worker").textContent]));
let worker;

// A verdict must never stay beside a form that it is not of.
function clear() {
  worker?.terminate();
  result.hidden = true;
  progress.textContent = "";
  delete document.body.dataset.status;
}

// Returns the request, followed by the files that it names by their places in the list.
function requestAndFiles(csv) {
  const files = [null];
  const chosen = (name) => [...fields[name].files].map((file) => ({ name: file.name, number: files.push(file) - 1 }));
  const text = (name) => fields[name].value.trim();
  const list = (name) => text(name).split("\n").map((line) => line.trim()).filter(Boolean);
  const request = {
    evidence: chosen("evidence"),
    key: fields.key.value,
    since: chosen("since"),
    policy: chosen("policy"),
    roots: chosen("roots"),
    filter: {
      agent: list("agent"),
      kind: list("kind"),
      name: list("name"),
      writer: list("writer"),
      status: text("status"),
      since: text("from"),
      until: text("until"),
    },
    csv,
    sample: csv && text("sample") ? [Number(text("sample")), fields.seed.value] : null,
    now: Date.now(),
  };
  files[0] = new Blob([JSON.stringify(request)]);
  return files;
}

function showReport(html) {
  URL.revokeObjectURL(saveLink.href);
  frame.src = saveLink.href = URL.createObjectURL(new Blob([html], { type: "text/html" }));
  result.hidden = false;
  result.scrollIntoView();
}

function download(pieces) {
  const href = URL.createObjectURL(new Blob(pieces, { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "steps.csv" }).click();
  progress.textContent = "The steps were checked, and are saved as steps.csv.";
}

function stopped(why) {
  progress.textContent = `The check did not finish, so nothing is proven: ${why}`;
  document.body.dataset.status = 3;
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  clear();
  const csv = event.submitter?.name === "csv";
  progress.textContent = "Checking…";
  worker = new Worker(workerUrl);
  worker.onerror = (error) => stopped(error.message);
  worker.onmessage = ({ data: { status, output, error } }) => {
    if (error || output.length === 0) return stopped(error ?? "the form could not be read");
    progress.textContent = "";
    if (csv && status === 0) download(output);
    else showReport(output.at(-1));
    document.body.dataset.status = status;
  };
  worker.postMessage({ verifier, files: requestAndFiles(csv) });
});

form.addEventListener("input", () => {
  clear();
  fields.seed.required = fields.sample.value !== "";
});

// Files that are dropped anywhere but on a file field are the evidence.
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  if (event.target.type === "file" || event.dataTransfer.files.length === 0) return;
  event.preventDefault();
  clear();
  fields.evidence.files = event.dataTransfer.files;
});
