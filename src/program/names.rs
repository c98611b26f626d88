//! What the names of a program stand for, outside it.
//!
//! Only real things have an index. What is complex is found by the names of its two parts.

use stencilc_compiler::EntityRef;
use stencilc_compiler::program::{FieldId, IdRange, Part, is_hidden};

use crate::{Checked, Error, Result};

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A `field`, or an item of a list of fields, which is named as in `f[3]`.
    Field,
    /// A set of `points`.
    Points,
    /// A `record`.
    Record,
    /// A `scalar`.
    Scalar,
    /// A list of fields.
    List,
}

impl Kind {
    const ALL: [Kind; 5] = [
        Kind::Field,
        Kind::List,
        Kind::Scalar,
        Kind::Points,
        Kind::Record,
    ];

    fn noun(self) -> &'static str {
        match self {
            Kind::Field => "field",
            Kind::Points => "point set",
            Kind::Record => "record",
            Kind::Scalar => "scalar",
            Kind::List => "list of fields",
        }
    }
}

/// What a file holds as one array: a field, or the items of a list along one more axis.
#[derive(Clone)]
pub(crate) struct Fields<'a> {
    pub name: &'a str,
    pub ids: IdRange<FieldId>,
    pub is_list: bool,
}

impl Checked {
    /// The names of one kind, in the order of their declarations. The items of lists are left to [`Checked::items`].
    pub fn names(&self, kind: Kind) -> Vec<&str> {
        let mut names = Vec::new();
        for name in self.all_names(kind) {
            let (whole, part) = Part::split(name);
            if !name.contains('[') && is_visible(kind, name) && part != Some(Part::Imaginary) {
                names.push(whole);
            }
        }
        names
    }

    /// Whether `name` is a complex field, item, list, scalar or record.
    ///
    /// Its parts are then real ones of the same kind, named as in `z.real`, `z.imag` and `f[3].real`.  A view is of one
    /// part, and [`Simulation::to_complex_array`](crate::Simulation::to_complex_array) copies both.
    ///
    /// ```
    /// use stencilc::ndarray::array;
    ///
    /// let program = stencilc::compile("grid x = 2  field z: complex  step { z *= 1j }", &Default::default())?;
    /// assert!(program.checked().is_complex("z"));
    /// let start = array![1.0, 2.0];
    /// let mut inputs = stencilc::Inputs::new();
    /// inputs.set("z.imag", start.view());
    /// let mut sim = program.start_with(inputs)?;
    /// sim.run(1)?;
    /// assert_eq!(sim.to_vec::<f64>("z.real")?, [-1.0, -2.0]);
    /// # Ok::<(), stencilc::Error>(())
    /// ```
    pub fn is_complex(&self, name: &str) -> bool {
        self.look_up(&Part::Real.of(name)).is_some()
    }

    /// The names of what holds the values of `name`: its real and its imaginary part if it is complex, and else itself.
    pub fn parts(&self, name: &str) -> Vec<String> {
        let parts = self.labelled_parts(name).into_iter();
        parts.map(|(_, name)| name).collect()
    }

    /// As [`Checked::parts`], each after which part of `name` it is.
    pub(crate) fn labelled_parts(&self, name: &str) -> Vec<(Option<Part>, String)> {
        if self.is_complex(name) {
            Part::BOTH.map(|part| (Some(part), part.of(name))).to_vec()
        } else {
            vec![(None, name.to_owned())]
        }
    }

    /// It has the kind and the shape of the whole.
    pub(crate) fn first_part(&self, name: &str) -> String {
        self.parts(name).swap_remove(0)
    }

    /// The name of what has this index among its kind.
    pub(crate) fn name_at(&self, kind: Kind, index: usize) -> &str {
        let program = self.program();
        match kind {
            Kind::Field => &program.fields[index].name,
            Kind::Points => &program.point_sets[index].name,
            Kind::Record => &program.records[index].name,
            Kind::Scalar => &program.scalars[index].name,
            Kind::List => &program.lists[index].name,
        }
    }

    /// The names of the items of a list of fields: `f[0]`, `f[1]` and so on.
    pub fn items(&self, list: &str) -> Result<Vec<&str>> {
        let ids = self.find_fields(&self.first_part(list), &[Kind::List])?.ids;
        let is_complex = self.is_complex(list);
        let mut names = Vec::new();
        for field in &self.program().fields[ids.indices()] {
            names.push(if is_complex {
                Part::split(&field.name).0
            } else {
                &field.name
            });
        }
        Ok(names)
    }

    /// What `name` stands for. The error lists the names that there are.
    pub fn kind(&self, name: &str) -> Result<Kind> {
        let (kind, _) = self.find_any(name)?;
        Ok(kind)
    }

    /// The kind and the index of `name`, or of its first part.
    pub(crate) fn find_any(&self, name: &str) -> Result<(Kind, usize)> {
        self.find(&self.first_part(name), &Kind::ALL)
    }

    /// In the order of their indices, with the items of lists and what the compiler has added.
    fn all_names(&self, kind: Kind) -> impl Iterator<Item = &str> {
        let program = self.program();
        let count = match kind {
            Kind::Field => program.fields.len(),
            Kind::Points => program.point_sets.len(),
            Kind::Record => program.records.len(),
            Kind::Scalar => program.scalars.len(),
            Kind::List => program.lists.len(),
        };
        (0..count).map(move |index| self.name_at(kind, index))
    }

    /// The kind of `name`, which must be one of `kinds`, and its index among that kind.
    pub(crate) fn find(&self, name: &str, kinds: &[Kind]) -> Result<(Kind, usize)> {
        match self.look_up(name) {
            Some(found) if kinds.contains(&found.0) => Ok(found),
            Some((Kind::List, _)) if kinds.contains(&Kind::Field) => Err(Error::argument(format!(
                "`{name}` is a list of fields; name an item, as in `{}`",
                self.items(name)?[0]
            ))),
            Some((kind, _)) => Err(Error::argument(format!(
                "`{name}` is a {}, not a {}",
                kind.noun(),
                self.either(kinds)
            ))),
            None if self.is_complex(name) => Err(Error::argument(format!(
                "`{name}` is complex; name a part, as in `{name}.real` or `{name}.imag`"
            ))),
            None => Err(Error::argument(self.describe_unknown(name, kinds))),
        }
    }

    /// The index of `name`, which must be of this kind.
    pub(crate) fn index_of(&self, name: &str, kind: Kind) -> Result<usize> {
        let (_, index) = self.find(name, &[kind])?;
        Ok(index)
    }

    fn look_up(&self, name: &str) -> Option<(Kind, usize)> {
        for kind in Kind::ALL {
            if let Some(index) = self.all_names(kind).position(|known| known == name) {
                return is_visible(kind, name).then_some((kind, index));
            }
        }
        None
    }

    fn describe_unknown(&self, name: &str, kinds: &[Kind]) -> String {
        const LISTED: usize = 20;
        if let Some((list, _)) = name.split_once('[')
            && let Ok(items) = self.items(list)
        {
            return format!(
                "there is no `{name}`; the items are `{}` to `{}`",
                items[0],
                items[items.len() - 1]
            );
        }
        let known: Vec<&str> = kinds.iter().flat_map(|&kind| self.names(kind)).collect();
        let known = match known.len() {
            0 => "none".to_owned(),
            1..=LISTED => known.join(", "),
            _ => known[..LISTED].join(", ") + " and more",
        };
        format!(
            "the program has no {} named `{name}`; it has {known}",
            self.either(kinds)
        )
    }

    /// The nouns of `kinds`. Scalars and lists are not offered to a program without any.
    fn either(&self, kinds: &[Kind]) -> String {
        let mut nouns = Vec::new();
        for &kind in kinds {
            let is_unused =
                matches!(kind, Kind::Scalar | Kind::List) && self.names(kind).is_empty();
            if kinds.len() == 1 || !is_unused {
                nouns.push(kind.noun());
            }
        }
        nouns.join(" or ")
    }

    pub(crate) fn find_fields(&self, name: &str, kinds: &[Kind]) -> Result<Fields<'_>> {
        let (kind, index) = self.find(name, kinds)?;
        Ok(self.fields(kind, index))
    }

    /// The list or the field of this index.
    pub(crate) fn fields(&self, kind: Kind, index: usize) -> Fields<'_> {
        let program = self.program();
        match kind {
            Kind::List => Fields {
                name: &program.lists[index].name,
                ids: program.lists[index].items.clone(),
                is_list: true,
            },
            _ => Fields {
                name: &program.fields[index].name,
                ids: IdRange::single(FieldId::new(index)),
                is_list: false,
            },
        }
    }

    /// Every list, and every field that is in none.
    pub(crate) fn all_fields(&self) -> Vec<Fields<'_>> {
        let program = self.program();
        let mut all = Vec::new();
        let mut next = 0;
        while next < program.fields.len() {
            let fields = match program
                .lists
                .iter()
                .position(|list| list.items.contains(&FieldId::new(next)))
            {
                Some(list) => self.fields(Kind::List, list),
                None => self.fields(Kind::Field, next),
            };
            next = fields.ids.end.index();
            all.push(fields);
        }
        all
    }
}

/// Whether a caller can name it. Of what the compiler adds, that is only the table which keeps a field's start values.
pub(crate) fn is_visible(kind: Kind, name: &str) -> bool {
    let original = name.strip_suffix(".start").filter(|_| kind == Kind::Field);
    !is_hidden(original.unwrap_or(name))
}

/// The list that holds an item, as `f.real` holds `f[3].real`. Any other name stays as it is.
pub(crate) fn without_index(name: &str) -> String {
    match (name.split_once('['), name.split_once(']')) {
        (Some((list, _)), Some((_, part))) => format!("{list}{part}"),
        _ => name.to_owned(),
    }
}
