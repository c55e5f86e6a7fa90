// Runs a dashboard's queries on a Prometheus, passes the results through each panel's own transformations and value
// mappings with @grafana/data, and prints what the panels would show, by title.
// Each line of standard input is a JSON array of "VARIABLE=VALUE", and is answered with a line of JSON.
// Usage: node dashboard-render.js DASHBOARD PROMETHEUS_URL
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { JSDOM } from "jsdom";

const { window } = new JSDOM("", { url: "http://localhost" });
Object.assign(globalThis, { window, document: window.document });
globalThis.navigator ??= window.navigator;
const grafana = createRequire(import.meta.url)("@grafana/data");
const transformers = new Map(Object.values(grafana.standardTransformers).map((transformer) => [transformer.id, transformer]));
grafana.standardTransformersRegistry.setInit(() =>
  [...transformers.values()].map((one) => ({ id: one.id, name: one.name, transformation: () => one })),
);

const [file, prometheus] = process.argv.slice(2);
const dashboard = JSON.parse(readFileSync(file, "utf8"));
const theme = grafana.createTheme();
const defaults = {
  __range: "6h",
  __range_s: "21600",
  __rate_interval: "1m",
  ...Object.fromEntries(dashboard.templating.list.map((variable) => [variable.name, variable.allValue])),
};
let variables;
const interpolate = (text) => text.replace(/\$(\w+)/g, (_, name) => variables[name]);

async function query(expression, range) {
  const now = Date.now() / 1000;
  const body = new URLSearchParams({ query: interpolate(expression), ...(range && { start: now - 60, end: now, step: 1 }) });
  const answer = await (await fetch(`${prometheus}/api/v1/${range ? "query_range" : "query"}`, { method: "POST", body })).json();
  if (answer.status !== "success") throw new Error(`${expression}: ${answer.error}`);
  return answer.data.result;
}

// The frame that Grafana's Prometheus data source makes of an instant query in table format.
function tableFrame(refId, isOnlyQuery, series) {
  const labels = [...new Set(series.flatMap((one) => Object.keys(one.metric)))].sort();
  const fields = [
    { name: "Time", type: "time", values: series.map(() => 0) },
    ...labels.map((name) => ({ name, type: "string", values: series.map((one) => one.metric[name] ?? "") })),
    { name: isOnlyQuery ? "Value" : `Value #${refId}`, type: "number", values: series.map((one) => Number(one.value[1])) },
  ];
  return grafana.createDataFrame({ refId, fields: series.length ? fields : [] });
}

function display(config, type) {
  const process = grafana.getDisplayProcessor({ field: { type, config }, theme });
  return (value) => grafana.formattedValueToString(process(value));
}

async function table(panel) {
  const unknown = panel.transformations.find(({ id }) => !transformers.has(id));
  if (unknown) throw new Error(`unknown transformation ${unknown.id}`);
  const frames = await Promise.all(panel.targets.map(async ({ refId, expr }) => tableFrame(refId, panel.targets.length === 1, await query(expr))));
  const result = await new Promise((next, error) => grafana.transformDataFrame(panel.transformations, frames).subscribe({ next, error }));
  const [frame = { fields: [], length: 0 }, ...others] = result.filter((one) => one.length);
  if (others.length) throw new Error(`${panel.title} is split over several frames`);
  const columns = frame.fields.map((field) => grafana.getFieldDisplayName(field, frame));
  const config = (column) => {
    const overrides = panel.fieldConfig.overrides.filter(({ matcher }) => matcher.options === column);
    return Object.fromEntries(overrides.flatMap(({ properties }) => properties).map(({ id, value }) => [id, value]));
  };
  const displays = frame.fields.map((field, index) => display(config(columns[index]), field.type));
  const cell = (row) => (field, index) => [columns[index], displays[index](field.values[row])];
  return { columns, rows: Array.from({ length: frame.length }, (_, row) => Object.fromEntries(frame.fields.map(cell(row)))) };
}

async function stat(panel) {
  const [series] = await query(panel.targets[0].expr);
  return display(panel.fieldConfig.defaults, "number")(series ? Number(series.value[1]) : null);
}

// The last value of each series, by its legend.
async function chart(panel) {
  const shown = {};
  for (const target of panel.targets) {
    for (const series of await query(target.expr, target.range)) {
      const legend = target.legendFormat.replace(/{{(\w+)}}/g, (_, name) => series.metric[name] ?? "").trim();
      shown[legend] = (series.value ?? series.values.at(-1))[1];
    }
  }
  return shown;
}

for await (const line of createInterface({ input: process.stdin })) {
  const chosen = JSON.parse(line).map((assignment) => assignment.split("="));
  variables = { ...defaults, ...Object.fromEntries(chosen) };
  const shown = { milliseconds: {} };
  for (const panel of dashboard.panels.flatMap((one) => one.panels ?? one)) {
    const start = performance.now();
    shown[panel.title] = await ({ table, stat }[panel.type] ?? chart)(panel);
    shown.milliseconds[panel.title] = Math.round(performance.now() - start);
  }
  for (const { name, query: definition } of dashboard.templating.list.filter(({ type }) => type === "query")) {
    const [, selector, label] = definition.match(/^label_values\((.*), (\w+)\)$/);
    shown[`$${name}`] = [...new Set((await query(selector)).flatMap((series) => series.metric[label] ?? []))].sort();
  }
  console.log(JSON.stringify(shown));
}
