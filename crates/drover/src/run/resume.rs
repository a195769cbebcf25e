//! How someone at a paused run, or a script beside it, says that it may go on.

use std::future::pending;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;

/// A stray Enter must not pass a canary.
const WORD: &str = "resume";

pub(super) struct Resumption {
    signal: Signal,
    typed: Option<oneshot::Receiver<()>>,
    has_no_input: bool,
}

pub(super) fn advice() -> String {
    format!("to go on, type `{WORD}` or run `kill -USR1 {}`; Ctrl-C stops", std::process::id())
}

impl Resumption {
    pub(super) fn new() -> std::io::Result<Self> {
        Ok(Self { signal: signal(SignalKind::user_defined1())?, typed: None, has_no_input: false })
    }

    /// Waits for the word or the signal, and says which it was. Input is left alone until there is a pause.
    pub(super) async fn asked(&mut self, is_paused: bool) -> &'static str {
        if is_paused && !self.has_no_input {
            self.typed.get_or_insert_with(listen);
        }
        let typed = async {
            let Some(typed) = &mut self.typed else { return pending().await };
            self.has_no_input = typed.await.is_err();
            self.typed = None;
            if self.has_no_input {
                pending().await
            }
        };
        tokio::select! {
            () = typed => "typed at the terminal",
            _ = self.signal.recv() => "SIGUSR1",
        }
    }
}

/// A thread, because a read of standard input cannot be cancelled.
fn listen() -> oneshot::Receiver<()> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || {
        if std::io::stdin().lines().map_while(Result::ok).any(|line| line.trim().eq_ignore_ascii_case(WORD)) {
            _ = sender.send(());
        }
    });
    receiver
}
