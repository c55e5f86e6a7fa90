// Type-checks a dashboard against @grafana/schema. Usage: node dashboard-schema.js DASHBOARD
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import ts from "typescript";

const dashboard = JSON.parse(readFileSync(process.argv[2], "utf8"));
const modules = { stat: "Stat", table: "Table", timeseries: "TimeSeries", bargauge: "BarGauge" };

// JSON holds an enum's value, and Grafana fills in what a file leaves out.
const lines = [
  `import type { Dashboard, Panel, RowPanel, VariableModel, GraphFieldConfig, TableFieldOptions } from "@grafana/schema";`,
  "type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;",
  "type Sparse<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]?: Sparse<T[K]> } : T;",
  ...Object.entries(modules).map(
    ([kind, name]) =>
      `import type { Options as ${kind} } from "@grafana/schema/dist/esm/raw/composable/${kind}/panelcfg/x/${name}PanelCfg_types.gen";`,
  ),
];
const check = (type, value) => lines.push(`(${JSON.stringify(value)}) satisfies ${type};`);

check("Json<Dashboard>", { ...dashboard, panels: [], templating: {} });
dashboard.templating.list.forEach((variable) => check("Sparse<VariableModel>", variable));
dashboard.panels.filter(({ type }) => type === "row").forEach((row) => check("Json<RowPanel>", { ...row, panels: [] }));
for (const panel of dashboard.panels.flatMap((one) => one.panels ?? one)) {
  check("Json<Panel>", panel);
  check(`Sparse<${panel.type}>`, panel.options);
  const custom = panel.type === "table" ? "Sparse<TableFieldOptions>" : "Sparse<GraphFieldConfig>";
  check(custom, panel.fieldConfig.defaults.custom ?? {});
  for (const { id, value } of panel.fieldConfig.overrides.flatMap((override) => override.properties)) {
    if (id.startsWith("custom.")) check(custom, { [id.slice("custom.".length)]: value });
    else check(`Json<NonNullable<Panel["fieldConfig"]>["defaults"]>`, { [id]: value });
  }
}

const file = fileURLToPath(new URL("dashboard.ts", import.meta.url));
const options = { strict: true, noEmit: true, skipLibCheck: true, types: [], module: ts.ModuleKind.Preserve };
const host = ts.createCompilerHost(options);
const read = host.readFile;
host.readFile = (name) => (name === file ? lines.join("\n") : read(name));
const problems = ts.getPreEmitDiagnostics(ts.createProgram([file], options, host));
process.stdout.write(ts.formatDiagnostics(problems, host));
process.exitCode = problems.length ? 1 : 0;
