use drover_testkit::request::deploy;
use drover_testkit::{Controller, Queue, RabbitMq};
use serde_json::json;

#[test]
fn virtual_hosts_are_apart_and_survive_a_crash() {
    let mut broker = RabbitMq::start();
    let (first, second) = (Controller::connect(&broker.vhost()), Controller::connect(&broker.vhost()));
    first.send(&deploy(json!({})));
    broker.restart();
    assert_eq!((first.backlog(Queue::Requests), second.backlog(Queue::Requests)), (1, 0));
}
