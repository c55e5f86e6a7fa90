//! Peak memory against cluster size, as SVG with a logarithmic axis.

use std::fmt::Write;

use crate::results::{BASELINE, PEAK, Results};
use crate::workload::Size;

const COLOURS: [&str; 2] = ["#17692f", "#3274d9"];

pub fn memory(results: &Results, sizes: &[Size]) -> String {
    let x = |pods: usize| 70.0 + 470.0 * pods as f64 / sizes[sizes.len() - 1].pods as f64;
    let y = |mib: f64| 330.0 - 70.0 * mib.log10();
    let mut svg = String::from(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 720 380' font-family='sans-serif' font-size='13'>\n\
         <rect width='720' height='380' fill='#fff'/>\n\
         <text x='70' y='26' font-size='15' font-weight='bold'>Peak RSS in MiB, with start-up and a relist (log scale)</text>\n",
    );
    let mut draw = |element: String| writeln!(svg, "{element}").unwrap();
    for mib in [1.0, 10.0, 100.0, 1000.0, 10000.0] {
        draw(format!(
            "<path d='M70 {0}H540' stroke='#ddd'/><text x='62' y='{0}' dy='4' text-anchor='end'>{mib}</text>",
            y(mib)
        ));
    }
    for &Size { pods, large } in sizes {
        for (y, line) in
            [(352, &*format!("{},000", pods / 1000)), (368, if large { "large pods" } else { "small pods" })]
        {
            draw(format!("<text x='{:.0}' y='{y}' text-anchor='middle'>{line}</text>", x(pods)));
        }
    }
    let mut label_floor = f64::MAX;
    for (program, colour) in results.programs().into_iter().filter(|name| *name != BASELINE).zip(COLOURS) {
        let peaks: Vec<(usize, f64)> = sizes
            .iter()
            .filter_map(|&Size { pods, .. }| Some((pods, results.spread(pods, PEAK, program)?[1])))
            .collect();
        let points: Vec<String> = peaks.iter().map(|&(pods, mib)| format!("{:.0},{:.0}", x(pods), y(mib))).collect();
        draw(format!("<polyline points='{}' fill='none' stroke='{colour}' stroke-width='2.5'/>", points.join(" ")));
        peaks.iter().for_each(|&(pods, mib)| {
            draw(format!("<circle cx='{:.0}' cy='{:.0}' r='4' fill='{colour}'/>", x(pods), y(mib)))
        });
        if let Some(&(pods, mib)) = peaks.last() {
            label_floor = (y(mib) + 4.0).min(label_floor - 15.0);
            draw(format!(
                "<text x='{:.0}' y='{label_floor:.0}' fill='{colour}'>{program}: {mib:.0}</text>",
                x(pods) + 10.0
            ));
        }
    }
    svg + "</svg>\n"
}
