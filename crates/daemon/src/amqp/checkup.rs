//! A look at the broker that declares nothing new.

use drover_planner::Settings;
use lapin::Connection;
use lapin::protocol::AMQPSoftError;

use super::broker::{Broker, BrokerError, Route, promptly};
use crate::checkup::Finding;

const SYMPTOMS: [(&str, &str); 5] = [
    ("ACCESS_REFUSED - Login", "Correct the user in amqp_url, or the password in amqp_password_file."),
    ("ACCESS_REFUSED", "Give the user access with rabbitmqctl set_permissions."),
    (
        "NOT_ALLOWED",
        "Create the virtual host and give the user access to it, or correct amqp_url (`/` is %2f).",
    ),
    ("certificate", "Name the broker's CA in amqp_ca_file, and use the name in its certificate."),
    (
        "PRECONDITION_FAILED",
        "Delete it, or set queues.declare to false. Nailgun deletes one that differs, with its messages.",
    ),
];

fn diagnosed(cause: impl ToString) -> Finding {
    Finding::diagnosed(
        cause,
        &SYMPTOMS,
        "Check amqp_url, and that the broker runs and can be reached from here.",
    )
}

pub async fn examine_broker(settings: &Settings) -> Vec<Finding> {
    match Broker::from_settings(settings) {
        Ok(Some(broker)) => examine(&broker, settings).await.unwrap_or_else(|error| vec![diagnosed(error)]),
        Ok(None) => vec![Finding::fine("none is set, so requests come over HTTP only")],
        Err(error) => vec![Finding::problem(error, "Correct that setting.")],
    }
}

async fn examine(broker: &Broker, settings: &Settings) -> Result<Vec<Finding>, BrokerError> {
    let connection = broker.connect("doctor").await?;
    let mut findings = Vec::new();
    for route in [&broker.requests, &broker.stops, &broker.reports] {
        let (name, may_declare) = (&route.queue, settings.queues.declare);
        findings.push(match look_at(route, &connection, may_declare).await {
            Ok(queue) if queue.message_count() > 0 && queue.consumer_count() == 0 => Finding::warning(
                format!("queue {name} has no consumer; messages waiting: {}", queue.message_count()),
                "A daemon takes requests and stops, and the controller takes reports: start the one that is missing.",
            ),
            Ok(queue) => Finding::fine(format!(
                "queue {name}; consumers: {}, messages waiting: {}",
                queue.consumer_count(),
                queue.message_count()
            )),
            Err(error) if is_missing(&error) && may_declare => {
                Finding::fine(format!("queue {name} will be declared when a daemon starts"))
            }
            Err(error) if is_missing(&error) => {
                Finding::problem(error, "Declare it, or set queues.declare to true.")
            }
            Err(error) => diagnosed(error),
        });
    }
    // It goes with the connection.
    if let Err(error) = broker.try_lock(&connection).await {
        findings.push(diagnosed(error));
    }
    promptly(connection.close(200, "OK".into())).await?;
    Ok(findings)
}

/// Declaring what exists changes nothing, and is the only way to learn whether it differs from our declaration.
async fn look_at(
    route: &Route,
    connection: &Connection,
    may_declare: bool,
) -> Result<lapin::Queue, BrokerError> {
    // A channel is closed by its first error, so each look has its own.
    let channel = promptly(connection.create_channel()).await?;
    let queue = promptly(route.declare_queue(&channel, true)).await?;
    if may_declare {
        promptly(route.declare_queue(&channel, false)).await?;
    }
    match promptly(route.declare_exchange(&channel, true)).await {
        Ok(()) if may_declare => promptly(route.declare_exchange(&channel, false)).await?,
        Err(error) if !(may_declare && is_missing(&error)) => return Err(error),
        _ => {}
    }
    Ok(queue)
}

fn is_missing(error: &BrokerError) -> bool {
    error.is(AMQPSoftError::NOTFOUND)
}
