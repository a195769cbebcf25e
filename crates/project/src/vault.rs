//! Opens what Ansible Vault has encrypted.

use std::num::NonZeroU32;

use aws_lc_rs::cipher::{AES_256, DecryptingKey, DecryptionContext, UnboundCipherKey};
use aws_lc_rs::{hmac, pbkdf2};
use drover_model::Secret;

const HEADER: &[u8] = b"$ANSIBLE_VAULT;";
const ROUNDS: NonZeroU32 = NonZeroU32::new(10_000).unwrap();
pub const NO_PASSWORD: &str = "is encrypted with Ansible Vault, and no password that was given opens it; \
    use --vault-password-file, --vault-id or --ask-vault-pass";

/// It follows the name of what was to be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unopened {
    #[error("is encrypted with Ansible Vault, and is damaged")]
    Damaged,
    #[error("{NO_PASSWORD}")]
    NoPassword,
}

pub fn is_sealed(content: &[u8]) -> bool {
    content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content).starts_with(HEADER)
}

/// As Ansible does, it tries every password, whatever id the text names.
pub fn open(sealed: &[u8], passwords: &[Secret]) -> Result<Vec<u8>, Unopened> {
    let [salt, tag, ciphertext] = parts(sealed).ok_or(Unopened::Damaged)?;
    let decrypt = |Secret(password): &Secret| {
        let mut keys = [0; 80];
        pbkdf2::derive(
            pbkdf2::PBKDF2_HMAC_SHA256,
            ROUNDS,
            &salt,
            &drover_model::text::to_bytes(password.clone()),
            &mut keys,
        );
        hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, &keys[32..64]), &ciphertext, &tag).ok()?;
        let key = DecryptingKey::ctr(UnboundCipherKey::new(&AES_256, &keys[..32]).ok()?).ok()?;
        let mut text = ciphertext.clone();
        key.decrypt(&mut text, DecryptionContext::Iv128(keys[64..].try_into().ok()?)).ok()?;
        text.truncate(text.len().checked_sub((*text.last()?).into())?);
        Some(text)
    };
    passwords.iter().find_map(decrypt).ok_or(Unopened::NoPassword)
}

fn parts(sealed: &[u8]) -> Option<[Vec<u8>; 3]> {
    let (header, body) = str::from_utf8(sealed).ok()?.trim_start().split_once(['\n', '\r'])?;
    header.split(';').nth(2).filter(|cipher| cipher.trim() == "AES256")?;
    let body = hex::decode(body.split_whitespace().collect::<String>()).ok()?;
    body.splitn(3, |&byte| byte == b'\n')
        .map(|part| hex::decode(part).ok())
        .collect::<Option<Vec<_>>>()?
        .try_into()
        .ok()
}
