//! The filters that Ansible adds to Jinja's.

mod collections;
mod formats;
pub(super) mod patterns;
mod text;

use minijinja::value::Rest;
use minijinja::{Environment, Error, State, Value};

pub(crate) use self::formats::json_text;
use super::builtin::{Arguments, Builtin};

type Filter = Builtin<Value>;

const fn filter(
    names: &'static [&'static str],
    parameters: &'static [&'static str],
    run: fn(&Arguments) -> Result<Value, Error>,
) -> Filter {
    Builtin { names, parameters, run }
}

pub(super) fn add_to(environment: &mut Environment<'static>) {
    for filter in
        [collections::FILTERS, formats::FILTERS, patterns::FILTERS, text::FILTERS].into_iter().flatten()
    {
        for &name in filter.names {
            environment.add_filter(name, |state: &State, given: Rest<_>| filter.call(state, given));
        }
    }
}
