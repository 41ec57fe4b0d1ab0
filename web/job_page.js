// One job: its root cause, summary, metrics, tasks, events and logs.
import { ask, repeat } from "./api.js";
import { Charts } from "./charts.js";
import { badge, card, fill, html, refill, showPlace } from "./dom.js";
import { duration, labelsOf, metricsOf, moment, number } from "./format.js";
import { Logs } from "./logs.js";
import { Tasks } from "./tasks.js";

const LONGEST_HEADLINE = 200;
const PHASES = {
  queue: "waiting for containers",
  start: "preparing its tasks",
  train: "training",
  evaluate: "evaluating",
  linger: "TensorBoard is still up",
  stop: "stopping its tasks",
};

function drawCause(cause, openLog) {
  if (!cause) return null;
  const where = cause.task && `${cause.task}${cause.host && ` on ${cause.host}`}: `;
  const message = cause.message.trim();
  const first = [...message.split("\n")[0]].slice(0, LONGEST_HEADLINE).join("");
  const isLong = first !== message;
  const evidence = (cause.traceback || cause.log_tail).trimEnd();
  const button = html("button", { onclick: () => openLog(cause.task, cause.attempt) }, "Open log");
  return card(
    "cause",
    `Root cause: ${cause.kind}`,
    cause.task && button,
    html("p", { class: "headline" }, where, first, isLong && " …"),
    cause.hint && html("p", {}, `Hint: ${cause.hint}`),
    isLong && html("details", {}, html("summary", {}, "The whole message"), html("pre", {}, message)),
    evidence && html("div", { class: "evidence" }, html("pre", {}, evidence)),
  );
}

function drawFacts(job) {
  const link = { href: job.tensorboard_url, target: "_blank" };
  const [last] = job.evaluations;
  const caveat = job.last_evaluation_is_stale ? " (the evaluator did not finish)" : "";
  const metrics = metricsOf(last).map(([name, v]) => `${name} ${number(v)}`);
  return [
    ["Back end", job.backend + (job.backend_id === job.id ? "" : ` ${job.backend_id}`)],
    ["Submitted", moment(job.submitted * 1000)],
    labelsOf(job) && ["Labels", labelsOf(job)],
    ["Restarts", `${job.restarts}`],
    last && [`Evaluation at step ${number(last.step)}`, metrics.join(", ") + caveat],
    link.href && ["TensorBoard", html("a", link, new URL(link.href).host)],
    ["Model directory", job.model_dir],
  ]
    .filter(Boolean)
    .map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));
}

function drawEvents(job) {
  const line = ({ time, kind, text }) => {
    const since = duration(time - job.submitted * 1000);
    const when = html("time", { title: new Date(time).toLocaleString() }, since);
    return html("li", { "data-state": kind }, when, html("span", {}, text));
  };
  return job.marks.map(line).reverse();
}

function linesOf({ series }) {
  const tasks = [...new Set(series.filter((s) => !s.evaluated).map((s) => s.task))].sort();
  return series.map((line) => ({
    ...line,
    name: line.evaluated ? "evaluation" : line.task,
    look: line.evaluated ? "evaluated" : `line${tasks.indexOf(line.task) % 12}`,
  }));
}

export function showJob(main, id, signal) {
  const logs = new Logs(id, signal);
  const openLog = (task, attempt) => {
    logs.open(task, attempt);
    logs.node.scrollIntoView({ block: "nearest" });
  };
  const charts = new Charts(signal);
  const tasks = new Tasks(openLog, signal);
  const [cause, name, state] = [html("div"), html("h1"), html("span", { id: "state" })];
  const [phase, facts] = [html("span", { class: "faint" }), html("dl")];
  const events = html("ol", { id: "events" });
  const summary = html("section", { id: "summary" }, html("header", {}, name, state, phase), facts);
  tasks.node.append(events);

  repeat(1500, signal, async () => {
    const job = await ask("job", { id }, signal);
    if (!job) return;
    showPlace(id, job.removed ? "removed" : job.state);
    if (job.removed) {
      fill(main, html("p", { class: "empty" }, `Job ${id} was removed.`));
      return false;
    }
    if (!summary.isConnected) fill(main, cause, summary, charts.node, tasks.node, logs.node);
    const taken = duration((job.ended ? job.ended * 1000 : job.now) - job.submitted * 1000);
    phase.textContent = job.ended ? `after ${taken}` : `${PHASES[job.phase]} · ${taken}`;
    const { backend_id, restarts, evaluations, last_evaluation_is_stale: stale } = job;
    const board = job.tensorboard_url;
    refill(cause, job.cause, () => drawCause(job.cause, openLog));
    refill(name, job.name, () => job.name);
    refill(state, job.state, () => badge(job.state));
    refill(facts, [backend_id, restarts, evaluations, stale, board], () => drawFacts(job));
    refill(events, job.marks, () => drawEvents(job));
    charts.show(linesOf(job), job.undrawn);
    tasks.show(job);
    logs.show(job);
  });
}
