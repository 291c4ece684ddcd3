//! The JSON form of a shape histogram.

use snugfit_bucketing::Shape;

use super::document::{Members, Refusal};
use super::{Format, Input};
use crate::histogram_file::{self, Entry, Kind, VERSION};
use crate::{Fault, ReadError, Traffic};

pub(super) fn has_keys(keys: &[String]) -> bool {
    keys.iter().any(|key| key == "shapes")
}

#[derive(Debug, Default)]
pub(super) struct Stored(Traffic);

impl Stored {
    pub(super) fn finish(self) -> Input {
        Input::of_steps(Format::Shapes, self.0)
    }
}

impl Members for Stored {
    const ARRAYS: &[&str] = &["shapes"];

    fn value(&mut self, key: &str, json: &str) -> Result<(), Refusal> {
        let count = || json.parse::<u64>().map_err(|_| Fault::NotCount { min: 0, max: u64::MAX });
        match key {
            "version" if count()? != VERSION => return Err(ReadError::Version(count()?).into()),
            "requests" => self.0.requests = self.0.requests.saturating_add(count()?),
            "padded_only" => self.0.padded_only |= json == "true",
            "shapes" => {
                let Entry { phase, batch, query, blocks, count } =
                    serde_json::from_str(json).map_err(|_| Fault::NotShape)?;
                if batch == 0 || query == 0 || phase == Kind::Decode && query > 1 {
                    return Err(Fault::NotShape.into());
                }
                histogram_file::add(&mut self.0, phase, Shape::new(batch, query, blocks), count)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn end_object(&mut self) -> Result<(), ReadError> {
        Ok(())
    }
}
