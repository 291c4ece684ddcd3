//! Limits gathered from several sources, each of which may know only some.

use crate::{Limits, LimitsError};

/// Declares each limit once for the struct, its layering and its text form.
macro_rules! limits_builder {
    ($($name:ident: $type:ty),* $(,)?) => {
        /// Some of a server's [`Limits`], as flags, variables, a log or a file's header state them.
        ///
        /// ```
        /// use snugfit_bucketing::LimitsBuilder;
        ///
        /// let flags = LimitsBuilder { max_num_seqs: Some(64), ..Default::default() };
        /// let log = LimitsBuilder { max_num_seqs: Some(8), block_size: Some(256), ..flags };
        /// let limits = flags.or(log).build()?;
        /// assert_eq!((limits.max_num_seqs, limits.block_size), (64, 256));
        /// # Ok::<(), snugfit_bucketing::LimitsError>(())
        /// ```
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
        pub struct LimitsBuilder {
            $(
                #[doc = concat!("[`Limits::", stringify!($name), "`], if it is known.")]
                pub $name: Option<$type>,
            )*
        }

        impl LimitsBuilder {
            /// These limits, with the unknown ones taken from `fallback`.
            #[must_use]
            pub fn or(self, fallback: Self) -> Self {
                Self { $($name: self.$name.or(fallback.$name)),* }
            }

            /// These limits, with defaults for the unknown ones.
            ///
            /// # Errors
            ///
            /// If [`Limits::validate`] refuses them.
            pub fn build(self) -> Result<Limits, LimitsError> {
                let mut limits = Limits::default();
                $(if let Some(value) = self.$name {
                    limits.$name = value.into();
                })*
                limits.validate().map(|()| limits)
            }

            /// The name and value of each known limit.
            pub(crate) fn entries(self) -> impl Iterator<Item = (&'static str, String)> {
                [$(self.$name.map(|value| (stringify!($name), value.to_string()))),*]
                    .into_iter()
                    .flatten()
            }

            /// Sets a limit by name. `None` if there is no such limit, it cannot have this
            /// value, or it already has another.
            pub(crate) fn set(&mut self, name: &str, value: &str) -> Option<()> {
                match name {
                    $(stringify!($name) => {
                        let value = value.parse().ok()?;
                        (*self.$name.get_or_insert(value) == value).then_some(())
                    })*
                    _ => None,
                }
            }
        }

        impl From<Limits> for LimitsBuilder {
            fn from(limits: Limits) -> Self {
                Self { $($name: limits.$name.into()),* }
            }
        }
    };
}

limits_builder! {
    max_num_seqs: u32,
    max_num_batched_tokens: u32,
    max_model_len: u32,
    block_size: u32,
    num_blocks: u32,
    num_speculative_tokens: u32,
    mamba_chunk_size: u32,
    max_num_prefill_seqs: u32,
    decode_block_size: u32,
    sharing_factor: u32,
    merged_prefill: bool,
    contiguous_pa: bool,
}
