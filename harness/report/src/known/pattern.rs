//! A description of a finding: a kind, and conditions on that kind's fields.

use std::collections::BTreeMap;

use gin_api::{FieldType, Finding, Kind};
use serde::Deserialize;
use serde_json::Value;
use strum::VariantArray;
use toml::Spanned;

use super::Mistake;

/// A table such as `{ kind = "wrong_cell", index = [1, 2], seen = { max = 7 } }`.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub(super) struct Pattern(Spanned<BTreeMap<String, Spanned<Value>>>);

/// The kinds that an entry may name.
pub fn excusable_kinds() -> impl Iterator<Item = Kind> {
    let is_excusable = |kind: &Kind| {
        !kind.is_incidental() && !matches!(kind, Kind::Unlisted | Kind::Unrecorded | Kind::Unknown)
    };
    Kind::VARIANTS.iter().copied().filter(is_excusable)
}

/// These kinds alone say nothing about what went wrong.
fn needs_message(kind: Kind) -> bool {
    matches!(kind, Kind::Check | Kind::Error)
}

/// Whether `message` has `text`, and not only as part of a longer word or number.
fn has_whole(message: &str, text: &str) -> bool {
    let splits_a_word = |at: usize| {
        let (before, after) = message.split_at(at);
        before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)
    };
    let is_whole = |(at, _)| !splits_a_word(at) && !splits_a_word(at + text.len());
    !text.is_empty() && message.match_indices(text).any(is_whole)
}

fn alternatives(condition: &Value) -> &[Value] {
    condition.as_array().map_or(std::slice::from_ref(condition), Vec::as_slice)
}

fn integer(value: &Value) -> Option<i128> {
    value.as_number()?.as_i128()
}

/// The ends of `{ min = 1, max = 2 }`, either of which may be left out.
fn range(value: &Value) -> Option<(i128, i128)> {
    let ends = value.as_object().filter(|ends| !ends.is_empty())?;
    let end = |key, open| ends.get(key).map_or(Some(open), integer);
    let (min, max) = (end("min", i128::MIN)?, end("max", i128::MAX)?);
    (min <= max && ends.keys().all(|key| key == "min" || key == "max")).then_some((min, max))
}

/// What `value` should have been, unless a field of that type can match it.
fn misfit(value: &Value, field: FieldType) -> Option<String> {
    let text = value.as_str().filter(|text| !text.trim().is_empty());
    let (fits, expected) = match field {
        FieldType::Number => (
            integer(value).is_some() || range(value).is_some(),
            "a whole number, or a range such as { min = 1, max = 8 }".into(),
        ),
        FieldType::Flag => (value.is_boolean(), "true or false".into()),
        FieldType::OneOf(names) => {
            (text.is_some_and(|it| names.contains(&it)), format!("one of {}", names.join(", ")))
        }
        FieldType::Text => (text.is_some(), "some text".into()),
    };
    (!fits).then_some(expected)
}

impl Pattern {
    /// Any finding of `kind` whose message has one of `texts`, or with none, any message.
    pub fn of(kind: Kind, texts: &[String]) -> Self {
        let message = (!texts.is_empty()).then(|| ("message", Value::from(texts)));
        let conditions = [("kind", kind.to_string().into())].into_iter().chain(message);
        let table = conditions.map(|(key, value)| (key.into(), Spanned::new(0..0, value)));
        Self(Spanned::new(0..0, table.collect()))
    }

    fn kind(&self) -> Option<Kind> {
        let name = self.0.get_ref().get("kind")?.get_ref().as_str()?;
        excusable_kinds().find(|kind| kind.to_string() == name)
    }

    fn conditions(&self) -> impl Iterator<Item = (&str, &Spanned<Value>)> {
        self.0.get_ref().iter().map(|(key, it)| (key.as_str(), it)).filter(|it| it.0 != "kind")
    }

    pub fn is_timeout(&self) -> bool {
        matches!(self.kind(), Some(Kind::Hang | Kind::Stuck | Kind::OutOfTime))
    }

    pub fn mistake(&self) -> Option<Mistake> {
        let start = self.0.span().start;
        let Some(kind) = self.kind() else {
            let kinds = excusable_kinds().map(|it| it.to_string()).collect::<Vec<_>>().join(", ");
            let given = self.0.get_ref().get("kind");
            let at = given.map_or(start, |it| it.span().start);
            let given = given.map_or("missing".into(), |it| it.get_ref().to_string());
            return Some((at, format!("`kind` is {given}, expected one of {kinds}")));
        };
        if needs_message(kind) && self.conditions().next().is_none() {
            return Some((start, format!("kind {kind} needs a `message` that says which one")));
        }
        let fields = [kind.fields(), &[("message", FieldType::Text)]].concat();
        self.conditions().find_map(|(key, condition)| {
            let what = match fields.iter().find(|(name, _)| *name == key) {
                None => {
                    let names: Vec<_> = fields.iter().map(|(name, _)| *name).collect();
                    format!("kind {kind} has no field {key:?}; it has {}", names.join(", "))
                }
                Some(_) if alternatives(condition.get_ref()).is_empty() => {
                    format!("`{key}` lists no value")
                }
                Some((_, field)) => alternatives(condition.get_ref()).iter().find_map(|value| {
                    Some(format!("`{key}` is {value}, expected {}", misfit(value, *field)?))
                })?,
            };
            Some((condition.span().start, what))
        })
    }

    pub fn matches(&self, found: &Finding) -> bool {
        let holds = |key: &str, wanted: &Value| match (found.fields.get(key), range(wanted)) {
            _ if key == "message" => {
                wanted.as_str().is_some_and(|it| has_whole(&found.message, it))
            }
            (Some(value), Some((min, max))) => {
                integer(value).is_some_and(|it| (min..=max).contains(&it))
            }
            (value, _) => value == Some(wanted),
        };
        Some(found.kind) == self.kind()
            && self.conditions().all(|(key, condition)| {
                alternatives(condition.get_ref()).iter().any(|wanted| holds(key, wanted))
            })
    }
}
