//! Which columns of a table or a data frame are meant, going by their headings.

use std::io;

use crate::fit::Wanted;
use crate::refusal::invalid;

/// Words that leave a heading the name of its axis, as in `x_km` or `y position`.
const FILLERS: [&str; 15] = [
    "m",
    "km",
    "cm",
    "mm",
    "ft",
    "px",
    "in",
    "idx",
    "index",
    "grid",
    "pos",
    "position",
    "coord",
    "coordinate",
    "loc",
];
/// Other words for an axis. An elevation is not a depth, since it has the other sign.
const SYNONYMS: [(&str, &[&str]); 4] = [
    (
        "x",
        &[
            "easting",
            "east",
            "lon",
            "long",
            "longitude",
            "col",
            "column",
        ],
    ),
    ("y", &["northing", "north", "lat", "latitude", "row"]),
    ("z", &["depth"]),
    ("depth", &["z"]),
];
/// The headings of columns that number the points, and so are no coordinate.
const IDENTIFIERS: [&str; 9] = [
    "id", "index", "no", "nr", "number", "name", "station", "channel", "trace",
];

/// A table, as far as its headings go.
pub struct Headed<'a> {
    /// Each line above the rows that has a heading for each column, the nearest first.
    pub headers: &'a [Vec<String>],
    /// The columns that hold values, rather than labels or an index.
    pub columns: Vec<usize>,
    pub rows: usize,
}

/// A heading without its unit, as in `x (m)` or `x [m]`.
pub fn bare(heading: &str) -> &str {
    heading.split(['(', '[']).next().unwrap_or_default().trim()
}

/// The words of `rec_x`, `SourceX`, `XCoord` or `x1 (m)`, in lower case and without digits.
fn words(heading: &str) -> Vec<String> {
    let letters: Vec<char> = heading.chars().collect();
    let mut words = vec![String::new()];
    for (at, &letter) in letters.iter().enumerate() {
        let follows_small = at > 0 && letters[at - 1].is_lowercase();
        let leads_small = letters.get(at + 1).is_some_and(|next| next.is_lowercase());
        if !letter.is_alphabetic() || letter.is_uppercase() && (follows_small || leads_small) {
            words.push(String::new());
        }
        if letter.is_alphabetic() {
            words
                .last_mut()
                .expect("there is a word")
                .extend(letter.to_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// The words that say what a column holds.
fn telling_words(heading: &str, axis: &str) -> Vec<String> {
    let mut words = words(heading);
    words.retain(|word| word == axis || !FILLERS.contains(&word.as_str()));
    words
}

/// The columns whose headings pass the `test`.
fn passing(header: &[String], test: impl Fn(&str) -> bool) -> Vec<usize> {
    (0..header.len()).filter(|&at| test(&header[at])).collect()
}

/// The column in the first of the `matches` that has any. Fails if that has several.
fn only_column(
    matches: impl IntoIterator<Item = Vec<usize>>,
    name: &str,
) -> io::Result<Option<usize>> {
    for columns in matches {
        match columns[..] {
            [] => {}
            [column] => return Ok(Some(column)),
            [first, second, ..] => {
                return Err(invalid(format!(
                    "it is ambiguous: columns {} and {} are both named `{name}`",
                    first + 1,
                    second + 1
                )));
            }
        }
    }
    Ok(None)
}

/// The columns with exactly this heading, and those with it in any letter case.
fn named(header: &[String], name: &str) -> [Vec<usize>; 2] {
    [
        passing(header, |heading| bare(heading) == name),
        passing(header, |heading| bare(heading).eq_ignore_ascii_case(name)),
    ]
}

/// Whether `heading` is for `axis` among headings such as `sx,sy` or `XREC,ZREC`, which share a stem. One alone, such
/// as `index`, proves nothing.
fn shares_a_stem(heading: &str, header: &[String], axis: &str, axes: &[String]) -> bool {
    let has_heading = |sibling: String| {
        header
            .iter()
            .any(|heading| bare(heading).to_lowercase() == sibling)
    };
    let heading = bare(heading).to_lowercase();
    for other in axes.iter().map(String::as_str).chain(["x", "y", "z"]) {
        if other == axis {
            continue;
        }
        if let Some(stem) = heading.strip_suffix(axis)
            && has_heading(format!("{stem}{other}"))
        {
            return true;
        }
        if let Some(stem) = heading.strip_prefix(axis)
            && has_heading(format!("{other}{stem}"))
        {
            return true;
        }
    }
    false
}

/// The other words for `axis`, less those that name one of the `axes` themselves.
fn synonyms(axis: &str, axes: &[String]) -> Vec<&'static str> {
    let mut words = Vec::new();
    for (name, others) in SYNONYMS {
        if name == axis {
            words.extend_from_slice(others);
        }
    }
    words.retain(|word| axes.iter().all(|axis| axis != word));
    words
}

/// Whether `heading` has one of these words. A phrase does not count, since a title may mention an axis too.
fn has_word(heading: &str, axis: &str, wanted: &[&str]) -> bool {
    let is_a_phrase = heading.contains(' ') && telling_words(bare(heading), axis).len() > 2;
    let words = telling_words(heading, axis);
    !is_a_phrase && words.iter().any(|word| wanted.contains(&word.as_str()))
}

/// The column of one of the `axes` of the point set `set`, by the plainest sign that some heading has.
fn axis_column(
    header: &[String],
    axis: &str,
    axes: &[String],
    set: &str,
) -> io::Result<Option<usize>> {
    let [exact, any_case] = named(header, axis);
    let word = axis.to_lowercase();
    let alone = passing(header, |heading| {
        telling_words(bare(heading), &word) == [word.as_str()]
    });
    let among_words = passing(header, |heading| {
        has_word(heading, &word, &[&word])
            || first_word(heading).eq_ignore_ascii_case(axis)
            || shares_a_stem(heading, header, &word, axes)
    });
    // Of `source_x` and `rec_x`, the set `rec` takes the second.
    let mut of_the_set = among_words.clone();
    of_the_set.retain(|&at| has_word(&header[at], &word, &[&set.to_lowercase()]));
    let synonyms = synonyms(&word, axes);
    let by_synonym = passing(header, |heading| has_word(heading, &word, &synonyms));
    only_column(
        [exact, any_case, alone, of_the_set, among_words, by_synonym],
        axis,
    )
}

fn first_word(heading: &str) -> &str {
    bare(heading)
        .split([' ', '_', '/'])
        .next()
        .unwrap_or_default()
}

impl Headed<'_> {
    /// The columns that make the wanted array, in its order.
    pub fn choose(&self, wanted: &Wanted) -> io::Result<Vec<usize>> {
        if !wanted.coordinates.is_empty() && !wanted.transposed {
            return self.coordinates(wanted);
        }
        let columns = self.without_time(wanted.name)?;
        if wanted.is_a_line()
            && columns.len() > 1
            && self.rows > 1
            && let Ok(Some(column)) = self.called(wanted.name)
        {
            return Ok(vec![column]);
        }
        Ok(columns)
    }

    /// The column with this heading in any letter case, or else with this first word, as in `speed_km`.
    pub(crate) fn called(&self, name: &str) -> io::Result<Option<usize>> {
        for header in self.headers {
            let [exact, any_case] = named(header, name);
            let leading = passing(header, |heading| {
                first_word(heading).eq_ignore_ascii_case(name)
            });
            if let Some(column) = only_column([exact, any_case, leading], name)? {
                return Ok(Some(column));
            }
        }
        Ok(None)
    }

    fn has_heading(&self, column: usize, test: impl Fn(&str) -> bool) -> bool {
        self.headers.iter().any(|header| {
            header
                .get(column)
                .is_some_and(|heading| test(bare(heading)))
        })
    }

    /// Leaves out a column of times, unless that is what `name` asks for.
    fn without_time(&self, name: &str) -> io::Result<Vec<usize>> {
        let mut columns = self.columns.clone();
        let is_time = |heading: &str| {
            heading != name && (heading == "t" || heading.eq_ignore_ascii_case("time"))
        };
        let mut time = columns
            .iter()
            .position(|&column| self.has_heading(column, is_time));
        // `T` is a temperature, unless it leads other columns.
        if time.is_none()
            && columns.len() > 1
            && name != "T"
            && self.has_heading(columns[0], |heading| heading == "T")
        {
            time = Some(0);
        }
        if let Some(place) = time {
            let column = columns.remove(place);
            if columns.is_empty() {
                return Err(invalid(format!(
                    "it has no values beside the times in column {}",
                    column + 1
                )));
            }
        }
        Ok(columns)
    }

    /// For each axis of a point set, the column that is named after it, in the header that names the most.
    pub(crate) fn axis_columns(&self, wanted: &Wanted) -> io::Result<Vec<Option<usize>>> {
        let axes = wanted.coordinates;
        let mut best = vec![None; axes.len()];
        for header in self.headers {
            let mut columns = Vec::new();
            for axis in axes {
                let column = axis_column(header, axis, axes, wanted.name)?;
                if let Some(twice) = column
                    && columns.contains(&column)
                {
                    return Err(invalid(format!(
                        "it is ambiguous: the heading `{}` names two axes",
                        header[twice]
                    )));
                }
                columns.push(column);
            }
            if columns.iter().flatten().count() > best.iter().flatten().count() {
                best = columns;
            }
        }
        Ok(best)
    }

    /// A column for each of the grid's axes. Those that no heading names take the other columns in order.
    pub(crate) fn coordinates(&self, wanted: &Wanted) -> io::Result<Vec<usize>> {
        let named = self.axis_columns(wanted)?;
        if named.iter().all(Option::is_none) {
            return Ok(self.columns.clone());
        }
        let is_identifier = |heading: &str| {
            IDENTIFIERS
                .iter()
                .any(|word| heading.eq_ignore_ascii_case(word))
        };
        let mut others = self.columns.clone();
        others.retain(|&column| {
            !named.contains(&Some(column)) && !self.has_heading(column, is_identifier)
        });
        let unnamed = named.iter().filter(|column| column.is_none()).count();
        let is_settled = others.len() == unnamed;
        let mut columns = Vec::new();
        for (axis, column) in wanted.coordinates.iter().zip(named) {
            match column {
                Some(column) => columns.push(column),
                None if is_settled => columns.push(others.remove(0)),
                None => {
                    return Err(invalid(format!(
                        "its header names some axes, but no column is named `{axis}`"
                    )));
                }
            }
        }
        Ok(columns)
    }
}
