//! Format 2's tasks in working types. It kept keywords in several places, which are one table now.

use drover_model::stored::IntoWorking;
use serde_json::Value as Json;

use super::{Definition, Inherited, Loop, Role, Settings};
use crate::keywords::Keyword;
use crate::parents::{self, Exports};
use crate::source::{self, Condition};

pub fn conditions(texts: Vec<String>) -> Vec<Condition> {
    texts.into_iter().map(Condition::Expression).collect()
}

fn with_keywords<const N: usize>(settings: Settings, more: [(&str, Option<Json>); N]) -> parents::Settings {
    let Settings { when, environment, login, mut keywords, notify, collections, module_defaults } = settings;
    let of_login =
        login.into_iter().filter_map(|(variable, trees)| Some((Keyword::behind(&variable)?.name, trees)));
    let notify = Vec::from_iter((!notify.is_empty()).then(|| notify.into()));
    let all = more.map(|(name, json)| (name, Vec::from_iter(json))).into_iter().chain(of_login);
    let all =
        all.chain([("environment", environment), ("notify", notify)]).filter(|(_, trees)| !trees.is_empty());
    keywords.extend(all.map(|(name, trees)| (name.to_owned(), trees)));
    parents::Settings {
        when: conditions(when),
        keywords: keywords.into_working(),
        collections,
        module_defaults: module_defaults.into_working(),
    }
}

impl IntoWorking<source::Definition> for Definition {
    fn into_working(self) -> source::Definition {
        let own = [
            ("retries", self.retries),
            ("delay", self.delay),
            ("async", self.background),
            ("poll", self.poll),
        ];
        source::Definition {
            name: self.name,
            play: self.play,
            scope: self.scope.into_working(),
            action: self.action,
            route: self.route.into_working(),
            arguments: self.arguments.into_working(),
            more_arguments: self.more_arguments.into_working(),
            search_path: self.search_path,
            settings: with_keywords(self.settings, own),
            register: self.register,
            is_implicit: self.is_implicit,
            repeat: self.repeat.into_working(),
            changed_when: conditions(self.changed_when),
            failed_when: conditions(self.failed_when),
            until: conditions(self.until),
            that: conditions(self.that),
            passed_on: self.heritage.into_working(),
            ..source::Definition::default()
        }
    }
}

impl IntoWorking<source::Loop> for Loop {
    fn into_working(self) -> source::Loop {
        let Self { lookup, items, control, break_when } = self;
        source::Loop {
            lookup,
            items: items.into(),
            control: control.into_working(),
            break_when: conditions(break_when),
        }
    }
}

impl IntoWorking<parents::Inherited> for Inherited {
    fn into_working(self) -> parents::Inherited {
        let pace = [
            ("any_errors_fatal", self.fatal.then_some(true.into())),
            ("run_once", self.once.then_some(true.into())),
            ("throttle", self.throttle.map(|count| count.get().into())),
        ];
        let role = |Role { name, folder, layers: [defaults, vars, entry_vars, params, magic] }| {
            let exports = Exports { defaults, vars };
            parents::Role { name, folder, exports, entry_vars, params, magic, is_from_task: true, once: None }
        };
        let settings = with_keywords(self.settings, pace);
        parents::Inherited {
            // It does not say where each was written.
            of_play: settings.clone().into(),
            settings,
            tags: self.tags,
            roles: self.roles.into_iter().map(role).collect(),
            dependencies: self
                .dependencies
                .into_iter()
                .map(|[defaults, vars]| Exports { defaults, vars })
                .collect(),
            vars: self.vars,
            params: self.params,
            folders: self.folders,
            includes: self.includes,
            is_handler: self.is_handler,
            ..parents::Inherited::default()
        }
    }
}
