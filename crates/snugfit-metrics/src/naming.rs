//! The names of the families that EasyDeL exports too.

/// What to call the request, compile-time, metadata and memory families.
///
/// The step families have no counterpart in EasyDeL and keep their names either way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Naming {
    /// Fixed `snugfit_…` names with a `model` label.
    #[default]
    Conventional,
    /// EasyDeL's names, which start with the model's, so that its dashboards work.
    EasyDel,
}

/// A naming, applied to the families about to be written.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Names<'a> {
    Conventional,
    EasyDel { prefix: &'a str },
}

impl Names<'_> {
    /// Chooses between two spellings of a label or a value.
    pub(crate) fn pick<T>(self, conventional: T, easydel: T) -> T {
        match self {
            Self::Conventional => conventional,
            Self::EasyDel { .. } => easydel,
        }
    }

    /// The full name of a family.
    pub(crate) fn family(self, conventional: &str, easydel: &str) -> String {
        match self {
            Self::Conventional => format!("snugfit_{conventional}"),
            Self::EasyDel { prefix } => format!("{prefix}_{easydel}"),
        }
    }

    /// The label that says which model a series is about.
    pub(crate) fn model(self, name: &ModelName) -> (&'static str, &str) {
        self.pick(("model", &name.given), ("model_name", &name.easydel_label))
    }
}

/// A model's name in each of its spellings.
#[derive(Debug, Default)]
pub(crate) struct ModelName {
    pub(crate) given: String,
    pub(crate) easydel_prefix: String,
    easydel_label: String,
}

impl ModelName {
    /// `taken` says whether another model already has a prefix, as `a-b` has that of `a.b`.
    pub(crate) fn new(given: &str, taken: impl Fn(&str) -> bool) -> Self {
        let mut easydel_prefix = given.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if easydel_prefix.starts_with(|c: char| c.is_ascii_digit()) {
            easydel_prefix.insert(0, '_');
        }
        while taken(&easydel_prefix) {
            easydel_prefix.push('_');
        }
        let easydel_label = given.replace(['-', '.'], "_");
        Self { given: given.to_owned(), easydel_prefix, easydel_label }
    }
}
