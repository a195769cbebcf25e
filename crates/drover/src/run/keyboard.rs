//! Turns signals and typed words into commands.

use std::time::Duration;

use drover_model::{Command, CommandKind};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use super::resume::Resumption;
use super::screen::Screen;
use crate::settings::local_user;

const REFRESH_INTERVAL: Duration = Duration::from_millis(250);

/// What the person at the terminal, or a script beside it, has asked for.
pub(super) struct Keyboard {
    interrupt: Signal,
    terminate: Signal,
    resumption: Resumption,
    pub(super) interruptions: u32,
    /// The last stop or kill, which holds for the rest of a list too.
    pub(super) halt: Option<Command>,
}

impl Keyboard {
    pub(super) fn new() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            resumption: Resumption::new()?,
            interruptions: 0,
            halt: None,
        })
    }

    /// Returns when the process is to leave.
    pub(super) async fn listen(&mut self, screen: &Screen, commands: &mpsc::UnboundedSender<Command>) {
        let mut refresh = tokio::time::interval(REFRESH_INTERVAL);
        loop {
            tokio::select! {
                _ = self.terminate.recv() => return,
                _ = self.interrupt.recv() => match self.escalate(screen) {
                    Some(halt) => _ = commands.send(self.halt.insert(halt).clone()),
                    None => return,
                },
                how = self.resumption.asked(screen.is_paused()) => drop(commands.send(command(CommandKind::Resume, how))),
                _ = refresh.tick() => screen.refresh(),
            }
        }
    }

    /// What one more Ctrl-C means. The third leaves at once.
    fn escalate(&mut self, screen: &Screen) -> Option<Command> {
        self.interruptions += 1;
        match self.interruptions {
            1 => {
                screen.say("awaiting the running tasks; press Ctrl-C again to kill them");
                Some(command(CommandKind::Stop, "Ctrl-C"))
            }
            2 => Some(command(CommandKind::Kill, "a second Ctrl-C")),
            _ => None,
        }
    }
}

pub(super) fn command(kind: CommandKind, reason: &str) -> Command {
    Command::new(kind, local_user(), Some(reason.to_owned()))
}
