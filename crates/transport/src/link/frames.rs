//! Tells the node script's frames from the bytes around them.
//!
//! A frame is `\x1e`, words, the connection's random tag and a newline. It may land anywhere, even inside a file that
//! is being sent. No banner, output or file can forge one, because none knows the tag.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

const FRAME_START: u8 = 0x1e;

pub(super) struct Frames<R> {
    input: BufReader<R>,
    ending: Vec<u8>,
    bytes: Vec<u8>,
    max_bytes: usize,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    pub(super) fn new(input: R, tag: &str, max_bytes: usize) -> Self {
        Self {
            input: BufReader::new(input),
            ending: format!(" {tag}\n").into(),
            bytes: Vec::new(),
            max_bytes,
        }
    }

    /// The words of the next frame.
    pub(super) async fn next(&mut self) -> io::Result<String> {
        loop {
            let room = self.max_bytes.saturating_sub(self.bytes.len()) as u64;
            if (&mut self.input).take(room).read_until(b'\n', &mut self.bytes).await? == 0 {
                return Err(match room {
                    0 => io::Error::other("the node sent more than was asked for"),
                    _ => io::ErrorKind::UnexpectedEof.into(),
                });
            }
            if let Some(before) = self.bytes.strip_suffix(self.ending.as_slice())
                && let Some(start) = before.iter().rposition(|&byte| byte == FRAME_START)
            {
                let words = String::from_utf8_lossy(&before[start + 1..]).into_owned();
                self.bytes.truncate(start);
                return Ok(words);
            }
        }
    }

    /// What has come outside frames since the last call.
    pub(super) fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_frame_in_the_middle_of_bytes_leaves_them_whole() {
        let mut frames =
            Frames::new(&b"a\x1e\nb\x1eexit 1 TAG\n\0c\x1eforged gat\n\x1edone TAG\n"[..], "TAG", 99);
        assert_eq!(frames.next().await.unwrap(), "exit 1");
        assert_eq!(frames.next().await.unwrap(), "done");
        assert_eq!(frames.take_bytes(), b"a\x1e\nb\0c\x1eforged gat\n");
    }

    #[tokio::test]
    async fn an_endless_banner_is_an_error() {
        let error = Frames::new(tokio::io::repeat(b'x'), "TAG", 99).next().await.unwrap_err();
        assert_eq!(error.to_string(), "the node sent more than was asked for");
    }
}
