//! A task's loop: its items, and the variables of each.

use drover_helper::Question;
use drover_inventory::tagged::KEY_MARK;
use drover_jinja::{self as jinja, Value, json};
use drover_variables::keywords::Kind;
use drover_variables::tree::Tree;
use serde_json::{Map, Value as Json, json};

use crate::task::Evaluation;

impl Evaluation<'_> {
    pub(super) fn items(&self) -> jinja::Result<Vec<Json>> {
        let Some(repeat) = &self.definition.repeat else { return Ok(Vec::new()) };
        let context = self.context.keeping_marks();
        let own = match repeat.lookup.as_deref() {
            None => return list(context.value(&repeat.items)?.unwrap_or_default()),
            Some(lookup @ ("list" | "items" | "dict")) if !self.world.project.has_lookup(lookup) => {
                look_up(lookup, context.value(&repeat.items)?.unwrap_or_default())
            }
            Some(other) => jinja::unsupported(format!("`with_{other}`")),
        };
        if !own.as_ref().is_err_and(|fault| self.context.can_fall_back(fault)) {
            return own;
        }
        let question = Question::Items {
            lookup: repeat.lookup.as_deref(),
            terms: self.context.written(&repeat.items),
            action: &self.definition.action,
            collections: &self.definition.settings.collections,
        };
        list(self.context.answer(&question)?.unwrap_or_default())
    }

    pub(super) fn control(&self, key: &str) -> &[Tree] {
        self.definition
            .repeat
            .as_ref()
            .and_then(|repeat| repeat.control.get(key))
            .map_or(&[], std::slice::from_ref)
    }

    pub(super) fn read_control(&self, key: &str, kind: Kind) -> jinja::Result<Option<Json>> {
        Ok(self.read(key, self.control(key), kind)?.filter(|json| !json.is_null()))
    }

    /// Adds the current item's variables.
    pub(super) fn enter_item(&mut self) -> jinja::Result<()> {
        let Some((items, index)) = self.position.items else { return Ok(()) };
        let name = self
            .read_control("loop_var", Kind::Text)?
            .as_ref()
            .and_then(json::text)
            .unwrap_or_else(|| "item".to_owned());
        let mut variables = Map::from_iter([
            (name.clone(), items[index].clone()),
            ("ansible_loop_var".to_owned(), name.into()),
        ]);
        if let Some(name) = self.read_control("index_var", Kind::Text)?.as_ref().and_then(json::text) {
            variables.extend([(name.clone(), index.into()), ("ansible_index_var".to_owned(), name.into())]);
        }
        if self.read_control("extended", Kind::Truth)?.as_ref().and_then(json::truth) == Some(true) {
            let length = items.len();
            let mut about = json!({
                "index": index + 1, "index0": index, "first": index == 0, "last": index + 1 == length, "length": length,
                "revindex": length - index, "revindex0": length - index - 1,
            });
            let all = (self.read_control("extended_allitems", Kind::Truth)?.as_ref().and_then(json::truth)
                != Some(false))
            .then(|| items.to_vec().into());
            let others = [
                ("allitems", all),
                ("nextitem", items.get(index + 1).cloned()),
                ("previtem", index.checked_sub(1).map(|before| items[before].clone())),
            ];
            others
                .into_iter()
                .filter_map(|(key, json)| Some((key, json?)))
                .for_each(|(key, json)| about[key] = json);
            variables.insert("ansible_loop".to_owned(), about);
        }
        self.context = self.context.with(|view| {
            view.locals.extend(variables.iter().map(|(name, json)| (name.clone(), json.into())))
        });
        self.loop_variables = variables;
        Ok(())
    }
}

fn list(json: Json) -> jinja::Result<Vec<Json>> {
    match json {
        Json::Array(items) => Ok(items),
        other => jinja::wrong(format!("expected a list, found {}", Value::from(&other).kind())),
    }
}

fn look_up(lookup: &str, terms: Json) -> jinja::Result<Vec<Json>> {
    let flatten = |item| if let Json::Array(inner) = item { inner } else { vec![item] };
    let entry = |(key, value): (String, Json)| {
        let typed: Option<Json> = key.strip_prefix(KEY_MARK).and_then(|json| json.parse().ok());
        json!({"key": typed.unwrap_or(key.into()), "value": value})
    };
    let entries = |term| match term {
        Json::Object(entries) => Ok(entries.into_iter().map(entry)),
        other => jinja::wrong(format!("expected a mapping, found {}", Value::from(&other).kind())),
    };
    match (lookup, terms) {
        ("dict", terms) => Ok(flatten(terms)
            .into_iter()
            .map(entries)
            .collect::<jinja::Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect()),
        (_, Json::Object(_)) => jinja::unsupported(format!("`with_{lookup}` of a mapping")),
        ("items", terms) => Ok(flatten(terms).into_iter().flat_map(flatten).collect()),
        (_, terms) => Ok(flatten(terms)),
    }
}
