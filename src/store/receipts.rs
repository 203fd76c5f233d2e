//! The receipts of Learn calls, kept by the week of the call so that a whole week expires at once.

use std::time::{Duration, SystemTime};

use super::{Change, Database, ModelTables, Receipt};
use crate::error::Result;

const WEEK: Duration = Duration::from_secs(7 * 24 * 60 * 60);

fn week_of(time: SystemTime) -> u32 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    (since_epoch.as_secs() / WEEK.as_secs()) as u32
}

impl Change {
    pub fn put_receipt(&mut self, of: ModelTables, receipt: Receipt, at: SystemTime) -> Result<()> {
        self.put(of.learn_receipts(week_of(at)).at(receipt.request), &receipt.content)
    }
}

impl Database {
    /// The hash of the rows that were learned under a request id, at least seven days back.
    pub fn find_receipt(
        &self,
        of: ModelTables,
        request: u128,
        now: SystemTime,
    ) -> Result<Option<u64>> {
        let this_week = week_of(now);
        // The clock may have been set back.
        for week in this_week.saturating_sub(1)..=this_week + 1 {
            if let Some(content) = self.get(&of.learn_receipts(week).at(request))? {
                return Ok(Some(content));
            }
        }
        Ok(None)
    }

    pub fn expire_receipts(&self, of: ModelTables, now: SystemTime) -> Result<()> {
        let mut change = Change::urgent();
        let mut previous = None;
        while let Some(week) = self.next_id(&of.receipt_weeks(), previous)?.map(u32::from_be_bytes)
            && week + 1 < week_of(now)
        {
            change.clear(of.learn_receipts(week));
            previous = Some(week);
        }
        self.commit_unless_empty(change)
    }
}

#[test]
fn a_receipt_lasts_at_least_seven_days_and_at_most_fourteen() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path()).unwrap();
    let tables = ModelTables(uuid::Uuid::new_v4());
    let start_of_week = SystemTime::UNIX_EPOCH + 2900 * WEEK;
    let end_of_week = start_of_week + WEEK - Duration::from_secs(1);
    let mut change = Change::default();
    let calls = [(1, start_of_week - WEEK), (2, start_of_week), (3, end_of_week)];
    for (request, time) in calls {
        change.put_receipt(tables, Receipt { request, content: 7 }, time).unwrap();
    }
    database.commit(change).unwrap();
    // Each is looked for at its own time, so only its removal can hide it.
    let kept_at = |now| {
        database.expire_receipts(tables, now).unwrap();
        calls.map(|(request, time)| database.find_receipt(tables, request, time).unwrap())
    };

    assert_eq!(kept_at(end_of_week + WEEK), [None, Some(7), Some(7)]);
    assert_eq!(database.find_receipt(tables, 3, end_of_week + WEEK).unwrap(), Some(7));
    assert_eq!(kept_at(start_of_week + 2 * WEEK), [None, None, None]);
}
