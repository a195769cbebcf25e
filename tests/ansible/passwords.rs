//! What is read from a password's file or script is what Ansible reads from it.

use drover_testkit::{Ansible, Scratch};

use crate::{expect, local_checkout, run, write_play, write_program};

fn encrypt(home: &Scratch, file: &str, flags: &str) {
    let mut command = home.command(Ansible::NEWEST.program("ansible-vault"));
    expect(0, Ansible::NEWEST.lend(&mut command).args(["encrypt", file]).args(flags.split(' ')));
}

/// Has Ansible encrypt a file with `sealing`, and drover open it with `opening`.
#[track_caller]
fn assert_opens(home: &Scratch, sealing: &str, opening: &str) -> String {
    home.write("sealed.yml", "word: opened");
    encrypt(home, "sealed.yml", sealing);
    write_play(home, "    - assert: {that: word == 'opened'}");
    expect(
        0,
        run(home, &format!("play.yml -e @sealed.yml {opening}")).env("DROVER_ANSIBLE__ENABLED", "false"),
    )
}

#[test]
fn a_file_of_any_bytes_and_a_script_give_vault_the_password_that_they_give_ansible() {
    let home = local_checkout();
    home.write("marked", "\u{feff}plain words\r\n");
    home.write("latin", b"\x0b cl\xe9\r\nsecond line\x0b\n");
    home.write("utf-16", b"\xff\xfep\0w\0\r\0\n\0");
    write_program(&home, "spaced", "echo ' plain words '");
    write_program(&home, "keys-client", r#"echo "with $*""#);
    for flags in [
        "--vault-password-file marked",
        "--vault-password-file latin",
        "--vault-password-file=~/utf-16",
        "--vault-id spaced",
        "--vault-id keys-client",
        "--vault-id prod@keys-client",
        "--vault-password-file keys-client",
    ] {
        assert_opens(&home, flags, flags);
    }
}

#[test]
fn a_passwords_file_may_be_encrypted_with_an_earlier_one_and_a_missing_one_is_only_a_warning() {
    let home = local_checkout();
    home.write("outer", "outer words\n");
    home.write("inner.sealed", " inner words\n");
    write_program(&home, "inner", "echo ' inner words'");
    encrypt(&home, "inner.sealed", "--vault-id outer");
    let printed = assert_opens(
        &home,
        "--vault-id inner",
        "--vault-id prod@absent --vault-id outer --vault-id inner.sealed",
    );
    assert!(printed.contains("warning: absent: cannot be read"), "{printed}");
    assert!(expect(4, &mut run(&home, "play.yml --vault-id absent")).contains("absent: cannot be read"));
}

#[test]
fn a_secret_that_is_too_short_to_be_masked_is_refused_unseen() {
    let home = local_checkout();
    write_play(&home, "    - debug: var=pin");
    for short in ["47x11\n", "47x11\n47x12", " 47x11 "] {
        home.write("pin", short);
        let printed = expect(4, &mut run(&home, "play.yml --secret pin=@pin"));
        assert!(printed.contains("could not be masked") && !printed.contains("47x11"), "{printed}");
    }
    home.write("pin", "47x110\n");
    assert!(!expect(0, &mut run(&home, "play.yml --secret pin=@pin")).contains("47x11"));
}
