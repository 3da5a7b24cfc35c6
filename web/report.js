// The one-file report. api/report.c joins the modules that this needs into one script, without their
// import lines. So they import by name only, on one line each, and no two declare the same name.

import { accountView, incidentsOfRun, runComparison } from "./account.js";
import { comparisonView } from "./comparison.js";
import { h, show } from "./dom.js";
import { badge } from "./figures.js";
import { count, date, facts } from "./format.js";
import { watchStretch } from "./stretch.js";
import { reportsCard, summaryView } from "./summary.js";

const report = JSON.parse(document.getElementById("data").textContent);
const narrowed = { from: "", to: "", frame: "" }; // not in the address, which a notebook's frame lacks

const ofTrace = ({ comparison, base_name, base_summary, summary, warnings, hosts }) => [
  comparison && comparisonView(comparison, base_name, base_summary, summary),
  summaryView(summary, warnings, { withSteps: !comparison?.step }),
  hosts?.some((host) => host.error) && reportsCard(hosts),
];

const ofRun = ({ comparison, base_name, base, run, timeline }) => [
  h("div.line", badge(run.state), h("p.quiet", facts(`began ${date(run.began_at)}`, count(run.host_count, "host"), run.platform))),
  comparison && runComparison(comparison, [base_name, h("small", date(base.began_at))], base, run),
  accountView(run, timeline, { stretch: narrowed, incidents: incidentsOfRun(timeline) }),
];

const drawReport = () => show(document.querySelector("article"), (report.run ? ofRun : ofTrace)(report));

watchStretch((changes) => {
  Object.assign(narrowed, changes);
  drawReport();
});
drawReport();
