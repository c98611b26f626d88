//! A parameter sweep as an SVG picture.

use std::path::Path;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use stencilc_files::atomic::{self, Survives};
use stencilc_runtime::with_standard_arithmetic;

use super::result::{Over, Sweep, SweepPoint};
use crate::report::counted;
use crate::saving::save::check_writable;
use crate::{Error, Result};

const SIZE: (u32, u32) = (860, 480);
const FONT: &str = "sans-serif";
const PREDICTED: RGBColor = RGBColor(0, 114, 178);
const MEASURED: RGBColor = RGBColor(213, 94, 0);
const MARK: RGBColor = RGBColor(100, 100, 100);
const GRID: RGBColor = RGBColor(232, 232, 232);

type Chart<'a, 'svg> = ChartContext<'a, SVGBackend<'svg>, Cartesian2d<Across, RangedCoordf64>>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

impl Sweep {
    /// Fails where [`Sweep::plot`] would for a reason that is known beforehand. Changes no file.
    pub fn check_plot(path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if path
            .extension()
            .is_some_and(|ending| !ending.eq_ignore_ascii_case("svg"))
        {
            return Err(Error::file(
                "write",
                path,
                "a plot is SVG, so its name must end in .svg",
            ));
        }
        check_writable(path)
    }

    /// Draws the prediction as a line and the measurements as points, in an SVG file that is replaced atomically.
    pub fn plot(&self, path: impl AsRef<Path>) -> Result<()> {
        with_standard_arithmetic(|| {
            let path = path.as_ref();
            Sweep::check_plot(path)?;
            let mut svg = String::new();
            self.draw(&mut svg)
                .map_err(|cause| Error::file("draw", path, cause))?;
            atomic::replace(path, Survives::Kill, |out| out.write_all(svg.as_bytes()))
                .map_err(|cause| Error::file("write", path, cause))
        })
    }

    fn title(&self) -> String {
        let program = Path::new(&self.program)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let threads = match self.over {
            Over::Threads => String::new(),
            _ => format!(", {}", counted(self.points[0].threads, "thread")),
        };
        // XML has no way to write these, even escaped.
        let is_unwritable = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
        format!(
            "{program} in {}{threads}, on {}",
            self.precision, self.machine
        )
        .replace(is_unwritable, " ")
    }

    fn draw(&self, svg: &mut String) -> Drawn {
        let mut points: Vec<&SweepPoint> = self.points.iter().collect();
        points.sort_by_key(|point| point.x);
        let across = Across::of(&points.iter().map(|point| point.x).collect::<Vec<_>>());
        let mut fastest = 1e-3f64;
        for point in &points {
            for speed in [point.predicted_mlups, point.measured_mlups] {
                if speed.is_finite() {
                    fastest = fastest.max(speed);
                }
            }
        }
        // The room above the curve is for the legend and the marks' labels.
        let top = 1.3 * fastest;
        let x_title = match &self.axis {
            Some(axis) => format!("{} along {axis}", self.over.noun()),
            None => self.over.noun().to_owned(),
        };

        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(self.title(), (FONT, 20))
            .margin(16)
            .x_label_area_size(46)
            .y_label_area_size(70)
            .build_cartesian_2d(across, 0.0..top)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .label_style((FONT, 16))
            .x_label_formatter(&|x| format!("{x}"))
            .y_label_formatter(&|speed| crate::report::rate(*speed))
            .x_desc(x_title)
            .y_desc("MLUP/s")
            .draw()?;

        self.draw_marks(&mut chart, top)?;
        draw_speeds(&mut chart, &points)?;
        area.present()
    }

    /// `top` is the speed at the top of the chart.
    fn draw_marks(&self, chart: &mut Chart, top: f64) -> Drawn {
        let label = (FONT, 15)
            .into_font()
            .color(&MARK)
            .pos(Pos::new(HPos::Left, VPos::Top));
        for (at, mark) in self.marks.iter().enumerate() {
            // Labels take turns in three rows, so that those of near marks stay apart.
            let height = top * (0.99 - 0.05 * (at % 3) as f64);
            chart.draw_series(DashedLineSeries::new(
                [(mark.x, 0.0), (mark.x, height)],
                4,
                4,
                MARK.into(),
            ))?;
            let is_near_the_end = chart.backend_coord(&(mark.x, 0.0)).0 > SIZE.0 as i32 - 150;
            let (side, offset) = if is_near_the_end {
                (HPos::Right, -4)
            } else {
                (HPos::Left, 4)
            };
            let text = Text::new(
                mark.label.clone(),
                (offset, 0),
                label.pos(Pos::new(side, VPos::Top)),
            );
            chart.draw_series([EmptyElement::at((mark.x, height)) + text])?;
        }
        Ok(())
    }
}

/// The two series, and their legend.
fn draw_speeds<'a, 'svg: 'a>(chart: &mut Chart<'a, 'svg>, points: &[&SweepPoint]) -> Drawn {
    let series = |speed: fn(&SweepPoint) -> f64| {
        points
            .iter()
            .map(move |point| (point.x as f64, speed(point)))
    };
    let line = PREDICTED.stroke_width(2);
    chart
        .draw_series(LineSeries::new(series(|point| point.predicted_mlups), line))?
        .label("predicted")
        .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], line));
    chart
        .draw_series(
            series(|point| point.measured_mlups).map(|at| Circle::new(at, 4, MEASURED.filled())),
        )?
        .label("measured")
        .legend(|(x, y)| Circle::new((x + 10, y), 4, MEASURED.filled()));
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerLeft)
        .label_font((FONT, 16))
        .background_style(WHITE)
        .border_style(GRID)
        .draw()
}

/// The horizontal axis, with ticks at whole numbers. It is logarithmic if the values span a factor of ten or more.
struct Across {
    /// The values at its left and its right end.
    ends: [f64; 2],
    is_logarithmic: bool,
    ticks: Vec<f64>,
}

impl Across {
    const MAX_TICKS: usize = 12;

    fn of(sorted: &[u64]) -> Across {
        let least = sorted[0] as f64;
        let most = sorted[sorted.len() - 1] as f64;
        let is_logarithmic = most >= 10.0 * least;
        let margin = (0.04 * (most - least)).max(0.25);
        let ends = if is_logarithmic {
            [least / 1.15, most * 1.15]
        } else {
            [least - margin, most + margin]
        };
        let ticks = if !is_logarithmic {
            let step = sorted.len().div_ceil(Across::MAX_TICKS);
            sorted.iter().step_by(step).map(|&x| x as f64).collect()
        } else if most < 2e3 * least {
            round_numbers(&[1.0, 2.0, 5.0], ends)
        } else {
            round_numbers(&[1.0], ends)
        };
        Across {
            ends,
            is_logarithmic,
            ticks,
        }
    }
}

/// The numbers between the `ends` that are one of these `digits` and then zeros.
fn round_numbers(digits: &[f64], ends: [f64; 2]) -> Vec<f64> {
    let mut numbers = Vec::new();
    for power in 0..20 {
        for digit in digits {
            let number = digit * 10f64.powi(power);
            if (ends[0]..ends[1]).contains(&number) {
                numbers.push(number);
            }
        }
    }
    numbers
}

impl Ranged for Across {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, &value: &f64, (left, right): (i32, i32)) -> i32 {
        let [from, to, value] = [self.ends[0], self.ends[1], value]
            .map(|x| if self.is_logarithmic { x.ln() } else { x });
        left + ((value - from) / (to - from) * f64::from(right - left)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.clone()
    }

    fn range(&self) -> std::ops::Range<f64> {
        self.ends[0]..self.ends[1]
    }
}
