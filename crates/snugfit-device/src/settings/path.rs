//! Gets and sets a field of a nested configuration by its dotted path.

use serde_json::Value;

/// A dotted path that leads nowhere.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PathError {
    /// An object on the way lacks the next field.
    #[error("there is no field {field:?} on the way to {path:?}; check its spelling")]
    Missing {
        /// The whole path.
        path: String,
        /// The first field that is missing.
        field: String,
    },
    /// A value on the way is not an object.
    #[error("field {field:?} of {path:?} is looked for in a value that has no fields")]
    NotAnObject {
        /// The whole path.
        path: String,
        /// The field that the value should have had.
        field: String,
    },
}

impl PathError {
    fn new(path: &str, field: &str, parent_is_object: bool) -> Self {
        let (path, field) = (path.to_owned(), field.to_owned());
        if parent_is_object {
            Self::Missing { path, field }
        } else {
            Self::NotAnObject { path, field }
        }
    }
}

/// Returns the value at `path`, such as `rope.scaling.factor`. Arrays cannot be indexed, and a
/// dot cannot be escaped.
///
/// ```
/// use serde_json::json;
/// use snugfit_device::settings::{get_path, set_path};
///
/// let mut config = json!({"rope": {"theta": 10000}});
/// set_path(&mut config, "rope.factor", json!(4))?;
/// assert_eq!(get_path(&config, "rope.factor")?, 4);
/// # Ok::<(), snugfit_device::settings::PathError>(())
/// ```
///
/// # Errors
///
/// If any field on the way is missing.
pub fn get_path<'a>(root: &'a Value, path: &str) -> Result<&'a Value, PathError> {
    path.split('.').try_fold(root, |parent, field| {
        parent.get(field).ok_or_else(|| PathError::new(path, field, parent.is_object()))
    })
}

/// As [`get_path`], but returns `default` if any field on the way is missing.
pub fn get_path_or<'a>(root: &'a Value, path: &str, default: &'a Value) -> &'a Value {
    get_path(root, path).unwrap_or(default)
}

/// Creates or overwrites the last field of `path`, and returns what it held.
///
/// # Errors
///
/// If any field before the last is missing or is not an object. Nothing is changed then.
pub fn set_path(root: &mut Value, path: &str, value: Value) -> Result<Option<Value>, PathError> {
    let mut fields = path.split('.');
    let last = fields.next_back().unwrap_or_default();
    let parent = fields.try_fold(root, |parent, field| {
        let is_object = parent.is_object();
        parent.get_mut(field).ok_or_else(|| PathError::new(path, field, is_object))
    })?;
    let object = parent.as_object_mut().ok_or_else(|| PathError::new(path, last, false))?;
    Ok(object.insert(last.to_owned(), value))
}
