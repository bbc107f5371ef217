//! Keeps the grants that Nightshift makes as the project declares them.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::spec::Grantee;
use nightshift_core::sql::grants;

use crate::turn::Turn;

/// Leaves room in a transaction for a setting.
const STATEMENTS_AT_ONCE: usize = 30;

pub async fn execute(driver: &mut Driver<'_>, name: &str, statements: &[String]) -> Result<(), Halt> {
    for (number, some) in statements.chunks(STATEMENTS_AT_ONCE).enumerate() {
        driver.execute(&format!("{name} {number}"), &grants::keeping_case(some.to_vec())).await?;
    }
    Ok(())
}

/// Takes back the grants that are no longer declared, and notes the others. It comes before any of those is made.
pub async fn settle(turn: &Turn<'_>, driver: &mut Driver<'_>, declared: &[Grantee]) -> Result<(), Halt> {
    let made = &turn.records.table.grantees;
    for (number, former) in made.iter().enumerate().filter(|(_, grantee)| !declared.contains(grantee)) {
        let Err(halt) =
            execute(driver, &format!("revoke {number}"), &[grants::revoke(turn.task.table(), former)]).await
        else {
            continue;
        };
        let refusal = halt.refusal()?;
        // The grantee or the table has been dropped, and the grant with it.
        if !refusal.message.contains("does not exist") {
            return Err(refusal.into());
        }
    }
    if made != declared {
        turn.as_holder(|records| records.table.grantees = declared.to_vec()).await?;
    }
    Ok(())
}
