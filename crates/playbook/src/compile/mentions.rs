//! Whether tasks may read a variable, going by the words in them.

use std::collections::HashSet;

use serde_json::json;

use crate::source::Definition;
use crate::world::World;

/// With these a task reads what none of its words names.
const OPAQUE: [&str; 7] = ["include_role", "include_tasks", "lookup", "q", "query", "template", "vars"];

/// It errs towards yes.
pub(super) fn may_read<'a>(
    tasks: impl Iterator<Item = &'a Definition>,
    world: &World,
    is_wanted: impl Fn(&str) -> bool,
) -> bool {
    has_word(tasks, world, |word| is_wanted(word) || OPAQUE.contains(&word))
}

/// In the tasks themselves, or in the playbook's variables that they name.
pub(super) fn has_word<'a>(
    tasks: impl Iterator<Item = &'a Definition>,
    world: &World,
    is_wanted: impl Fn(&str) -> bool,
) -> bool {
    let text = |task: &Definition| {
        let conditions = [&task.changed_when, &task.failed_when, &task.until, &task.that];
        let arguments = json!([task.arguments, task.more_arguments, task.projections]);
        json!([task.action, arguments, task.repeat, task.settings, conditions])
    };
    let (mut unread, mut seen) = (Vec::from_iter(tasks.map(text)), HashSet::new());
    while let Some(text) = unread.pop() {
        for word in text.to_string().replace("\\n", " ").split(|c: char| !c.is_alphanumeric() && c != '_') {
            if is_wanted(word) {
                return true;
            } else if seen.insert(word.to_owned()) {
                let values = world.variables.layers.iter().filter_map(|layer| layer.content.get(word));
                unread.extend(values.map(|tree| json!(tree)));
            }
        }
    }
    false
}
