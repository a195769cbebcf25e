//! How the types that write files put one in place.

use drover_transport::attempt::{Input, Script};
use drover_transport::sh::{compact, quote, quote_path};
use serde::{Deserialize, Serialize};

use super::scripts::script;
use crate::fields::{Checked, Fields, Mode};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Placement {
    permissions: Mode,
    dir_permissions: Mode,
    user_owner: Option<String>,
    group_owner: Option<String>,
    overwrite: bool,
    parents: bool,
}

impl Placement {
    pub(super) const DEFAULT: Self = Self {
        permissions: Mode(0o644),
        dir_permissions: Mode(0o755),
        user_owner: None,
        group_owner: None,
        overwrite: true,
        parents: true,
    };

    /// This placement, with whatever `fields` states in place of its own.
    pub(super) fn overridden(&self, fields: &Fields<'_>) -> Checked<Self> {
        Ok(Self {
            permissions: fields.mode("permissions")?.unwrap_or(self.permissions),
            dir_permissions: fields.mode("dir_permissions")?.unwrap_or(self.dir_permissions),
            user_owner: fields.text("user_owner")?.or_else(|| self.user_owner.clone()),
            group_owner: fields.text("group_owner")?.or_else(|| self.group_owner.clone()),
            overwrite: fields.flag("overwrite")?.unwrap_or(self.overwrite),
            parents: fields.flag("parents")?.unwrap_or(self.parents),
        })
    }
}

/// A script that puts each input at its path, in order, and stops at the first that fails.
pub(super) fn placing(files: impl IntoIterator<Item = (Input, String, Placement)>) -> Script {
    let mut text = compact(include_str!("file.sh"));
    let mut inputs = Vec::new();
    for (index, (input, path, placement)) in files.into_iter().enumerate() {
        let Placement {
            permissions: Mode(mode), dir_permissions: Mode(folder_mode), overwrite, parents, ..
        } = placement;
        let [user, group] =
            [placement.user_owner, placement.group_owner].map(|name| quote(&name.unwrap_or_default()));
        let path = quote_path(&path);
        text += &format!(
            "place \"$drover_input.{index}\" {path} {mode:04o} {folder_mode:04o} {user} {group} {overwrite} {parents}\n"
        );
        inputs.push(input);
    }
    Script { inputs, ..script(&text) }
}
