//! What has changed between versions of ansible-core, among the things that drover does itself.

use drover_helper::Release;

use crate::Setup;

/// Without ansible-core, results are those of this version.
const WITHOUT_ANSIBLE: Release = Release(2, 19);

#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// A result says which condition has skipped its task.
    FalseCondition,
    /// A `delegate_to` whose template comes to nothing is a mistake.
    NoEmptyTemplatedDelegate,
    RetriesWithoutUntil,
    PublicImports,
    BreakWhen,
    EndRole,
    VarsAreOneMapping,
    /// `gather_subset`, `gather_timeout` and `fact_path` are gone from `ansible.cfg`.
    NoSettingsForFacts,
    /// Values carry tags, such as the one for having come from Vault, and a failure has an `exception`.
    TaggedValues,
    /// An include evaluates its keywords and all its arguments, and so what it applies.
    ResolvedIncludes,
    /// The registered result of `include_vars` has the templates of the file, which are evaluated when they are read.
    RegisteredTemplates,
    /// Tags select the steps that Ansible adds by itself, which run the handlers and mark a role as done.
    SelectedImplicitSteps,
    /// A play goes on without a file of its `vars_files` that is missing.
    OptionalVarsFiles,
    ValidateArgspec,
    /// `register` as a mapping, and `_task`.
    Projections,
    Rescuable,
    /// `add_host` and `group_by` take effect even if their task then fails.
    AdditionsAreImmediate,
    /// A task no longer sees the facts that it sets for its delegate.
    DelegatedFactsAreUnseen,
    /// Every result has the same few keys, and those of its conditions.
    UniformResults,
    /// A template in `any_errors_fatal` is evaluated. Before, any template counts as true.
    TemplatedFatality,
    /// The connection `paramiko` is gone, and so is `auto_legacy` for an interpreter.
    FewerFallbacks,
    /// A command that has failed says so in other words.
    StatusInASentence,
    /// A module leaves hiding its `no_log` parameters to the controller.
    DeclaredSecrets,
    /// An empty `delegate_to` is a mistake even if it is no template.
    NoEmptyDelegate,
    /// An action that skips itself says why in `msg`.
    SkipsHaveMessages,
    /// A module's result says that it could be read.
    ParsedIsShown,
    /// The `cmd` of a command that could not be started is no longer one line.
    UnstartedCommandIsAList,
}

impl Change {
    pub fn release(self) -> Release {
        let minor = match self {
            Self::FalseCondition | Self::NoEmptyTemplatedDelegate => 15,
            Self::RetriesWithoutUntil => 16,
            Self::PublicImports => 17,
            Self::BreakWhen | Self::EndRole | Self::VarsAreOneMapping | Self::NoSettingsForFacts => 18,
            Self::TaggedValues
            | Self::ResolvedIncludes
            | Self::RegisteredTemplates
            | Self::SelectedImplicitSteps
            | Self::OptionalVarsFiles => 19,
            Self::ValidateArgspec => 20,
            Self::Projections
            | Self::Rescuable
            | Self::AdditionsAreImmediate
            | Self::DelegatedFactsAreUnseen
            | Self::UniformResults
            | Self::TemplatedFatality
            | Self::FewerFallbacks
            | Self::StatusInASentence => 21,
            Self::DeclaredSecrets
            | Self::NoEmptyDelegate
            | Self::SkipsHaveMessages
            | Self::ParsedIsShown
            | Self::UnstartedCommandIsAList => 22,
        };
        Release(2, minor)
    }
}

impl Setup {
    fn release(&self) -> Option<Release> {
        self.ansible.as_ref()?.release()
    }

    /// Whether results are those from after the change.
    pub fn follows(&self, change: Change) -> bool {
        self.release().unwrap_or(WITHOUT_ANSIBLE) >= change.release()
    }

    /// Whether there is an ansible-core, and it has the change.
    pub fn has(&self, change: Change) -> bool {
        self.release().is_some_and(|release| release >= change.release())
    }

    /// Whether there is an ansible-core, and it is older than the change. With none, all new syntax is taken.
    pub fn predates(&self, change: Change) -> bool {
        self.release().is_some_and(|release| release < change.release())
    }
}
