use drover_inventory::{Inventory, TargetError};
use drover_model::{Connection, Ssh, Target};

fn target(variables: &str) -> Result<Target, TargetError> {
    Inventory::parse(&format!("h {variables}")).unwrap().target("h").map(Option::unwrap)
}

#[test]
fn connection_variables_make_the_target() {
    let written = "ansible_host=10.0.0.1 ansible_port=\"'2222'\" ansible_ssh_user=deploy ansible_private_key_file=k \
                   ansible_ssh_common_args='-o \"ProxyCommand=nc %h %p\"' ansible_become=yes";
    let ssh = Ssh {
        host: "10.0.0.1".into(),
        port: Some(2222),
        user: Some("deploy".into()),
        private_key_file: Some("k".into()),
        arguments: vec!["-o".into(), "ProxyCommand=nc %h %p".into()],
        ..Ssh::default()
    };
    assert_eq!(
        target(written),
        Ok(Target { connection: Connection::Ssh(ssh), run_as: Some("root".into()), ..Target::LOCAL })
    );
    assert_eq!(target("ansible_become_user=app"), Ok(Target::ssh("h")));
    assert_eq!(target("ansible_connection=local"), Ok(Target::LOCAL));
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name_and_shows_no_secret() {
    for written in [
        "ansible_connection=winrm",
        "ansible_become_method=pbrun ansible_become=1 ansible_become_pass=hunter2",
        "ansible_become=maybe",
        "ansible_port=70000",
        "ansible_host=-oProxyCommand=x",
        "ansible_host={{address}}",
    ] {
        let error = target(written).unwrap_err();
        assert!(written.starts_with(&format!("{}=", error.variable)), "{error}");
        assert!(!error.problem.contains("hunter2"));
    }
}

#[test]
fn master_and_localhost_are_this_machine_unless_listed() {
    let inventory =
        Inventory::parse("master ansible_host=fuel\n[all:vars]\nansible_become=true\nx=1").unwrap();
    assert_eq!(inventory.target("master").unwrap().unwrap().address(), "fuel:22");
    assert_eq!(inventory.target("localhost"), Ok(Some(Target::LOCAL)));
    assert_eq!(inventory.var("localhost", "x").unwrap(), 1);
    assert_eq!(inventory.select("all").unwrap(), ["master"]);
    assert_eq!(inventory.target("other"), Ok(None));
}
