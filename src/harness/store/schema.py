"""The tables of `state.db`, as the scripts that bring it from each format to the next."""

_ADD_TO_STATS = """
    INSERT INTO stats SELECT period, harness, model, repository, outcome, cause,
        {sign} count, {sign} cost_micros, {sign} unknown_cost, {sign} (waited_ms IS NOT NULL),
        {sign} coalesce(waited_ms, 0), {sign} (ran_ms IS NOT NULL), {sign} coalesce(ran_ms, 0)
    FROM run_figures WHERE {which}
    ON CONFLICT (period, harness, model, repository, outcome, cause) DO UPDATE SET
        count = count + excluded.count, cost_micros = cost_micros + excluded.cost_micros,
        unknown_costs = unknown_costs + excluded.unknown_costs,
        waits = waits + excluded.waits, waited_ms = waited_ms + excluded.waited_ms,
        timed = timed + excluded.timed, ran_ms = ran_ms + excluded.ran_ms;
"""

# Part of format 3. See store/stats.py.
_STATS = f"""
    ALTER TABLE runs ADD COLUMN model TEXT;
    ALTER TABLE runs ADD COLUMN waited_ms INTEGER;

    -- What each record adds to the sums. A name with "@" is a trial's.
    CREATE VIEW run_figures AS SELECT id, harness, run_id, outcome,
        max(1, strftime('%s', started_at) / 900) AS period,
        coalesce(model, (SELECT group_concat(value, ' + ') FROM (
            SELECT value FROM json_each(record, '$.agent.models') ORDER BY value
        )), kind, '') AS model,
        coalesce(json_extract(record, '$.repository'), '') AS repository,
        coalesce(cause, '') AS cause,
        coalesce(json_extract(record, '$.coalesced'), json_extract(record, '$.windows'), 1)
            AS count,
        CAST(round(1e6 * coalesce(json_extract(record, '$.agent.cost_usd'), 0)) AS INTEGER)
            AS cost_micros,
        coalesce(json_extract(record, '$.cost_unknown'), 0) AS unknown_cost,
        CASE WHEN json_extract(record, '$.reason') IS NULL THEN waited_ms END AS waited_ms,
        CASE WHEN json_extract(record, '$.reason') IS NULL AND kind IS NOT NULL THEN max(0, round(
            86400000 * (julianday(json_extract(record, '$.ended_at')) - julianday(started_at))
        )) END AS ran_ms
    FROM runs WHERE outcome != 'running' AND NOT instr(harness, '@');

    CREATE TABLE stats (
        period INTEGER NOT NULL,
        harness TEXT NOT NULL,
        model TEXT NOT NULL,
        repository TEXT NOT NULL,
        outcome TEXT NOT NULL,
        cause TEXT NOT NULL,
        count INTEGER NOT NULL,
        cost_micros INTEGER NOT NULL,
        unknown_costs INTEGER NOT NULL,
        waits INTEGER NOT NULL,
        waited_ms INTEGER NOT NULL,
        timed INTEGER NOT NULL,
        ran_ms INTEGER NOT NULL,
        PRIMARY KEY (period, harness, model, repository, outcome, cause)
    ) WITHOUT ROWID;
    CREATE TRIGGER record_added AFTER INSERT ON runs BEGIN
        {_ADD_TO_STATS.format(sign="+", which="id = new.id")}
    END;
    CREATE TRIGGER record_changing BEFORE UPDATE OF record ON runs BEGIN
        {_ADD_TO_STATS.format(sign="-", which="id = old.id")}
    END;
    CREATE TRIGGER record_changed AFTER UPDATE OF record ON runs BEGIN
        {_ADD_TO_STATS.format(sign="+", which="id = new.id")}
    END;
    {_ADD_TO_STATS.format(sign="+", which="true")}
    -- Of the records that are pruned already, only their number and their cost are known.
    INSERT INTO stats SELECT 0, totals.harness, '', '', 'unknown', '', last_run_id - count(id),
        max(0, round(1e6 * (coalesce(totals.cost_usd, 0) - total(runs.cost_usd)))), 0, 0, 0, 0, 0
    FROM totals LEFT JOIN runs USING (harness) GROUP BY harness HAVING last_run_id > count(id);

    CREATE TABLE findings (
        link TEXT NOT NULL,
        id TEXT NOT NULL,
        state TEXT NOT NULL,
        period INTEGER NOT NULL,
        harness TEXT NOT NULL,
        model TEXT NOT NULL,
        repository TEXT NOT NULL,
        PRIMARY KEY (link, id)
    );
    CREATE INDEX findings_by_period ON findings (period);
    CREATE INDEX findings_by_harness ON findings (harness);
"""

# One script for each format version. A released script never changes: add another.
MIGRATIONS = (
    """
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY,
        harness TEXT NOT NULL,
        run_id INTEGER NOT NULL,
        kind TEXT,  -- of the harness that ran; NULL for a record with no process
        outcome TEXT NOT NULL,
        record TEXT NOT NULL,
        UNIQUE (harness, run_id)
    );
    CREATE INDEX runs_in_flight ON runs (outcome) WHERE outcome = 'running';

    -- What must outlive pruning.
    CREATE TABLE totals (
        harness TEXT PRIMARY KEY,
        last_run_id INTEGER NOT NULL DEFAULT 0,
        records INTEGER NOT NULL DEFAULT 0,
        consecutive_failures INTEGER NOT NULL DEFAULT 0,
        cost_usd REAL
    );
    CREATE TABLE starts (
        harness TEXT NOT NULL,
        at REAL NOT NULL,
        run_id INTEGER NOT NULL,
        cost_usd REAL,
        PRIMARY KEY (harness, at, run_id)
    ) WITHOUT ROWID;
    CREATE INDEX starts_with_cost ON starts (harness, at, cost_usd) WHERE cost_usd IS NOT NULL;

    CREATE TABLE notes (
        topic TEXT NOT NULL,
        subject TEXT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (topic, subject)
    ) WITHOUT ROWID;
    """,
    """
    -- Copied out of the record, to search and sort by. The text is case-folded.
    ALTER TABLE runs ADD COLUMN started_at TEXT;
    ALTER TABLE runs ADD COLUMN took_ms INTEGER;
    ALTER TABLE runs ADD COLUMN cost_usd REAL;
    ALTER TABLE runs ADD COLUMN subject TEXT;
    ALTER TABLE runs ADD COLUMN event_id TEXT;
    -- Set for a dropped firing's record, which goes by age and is not counted in totals.records.
    ALTER TABLE runs ADD COLUMN expires_at REAL;
    UPDATE runs SET
        started_at = json_extract(record, '$.started_at'),
        took_ms = round(86400000 * (julianday(json_extract(record, '$.ended_at'))
            - julianday(json_extract(record, '$.started_at')))),
        cost_usd = json_extract(record, '$.agent.cost_usd'),
        event_id = lower(json_extract(record, '$.event_id'));
    CREATE INDEX runs_expiring ON runs (expires_at) WHERE expires_at IS NOT NULL;
    CREATE INDEX runs_kept ON runs (harness, run_id) WHERE expires_at IS NULL;

    ALTER TABLE totals ADD COLUMN failing INTEGER NOT NULL DEFAULT 0;
    UPDATE totals SET failing = consecutive_failures > 0;
    ALTER TABLE starts ADD COLUMN counted INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE starts ADD COLUMN cost_unknown INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX starts_with_unknown_cost ON starts (harness, at) WHERE cost_unknown;

    CREATE TABLE tallies (
        hour INTEGER NOT NULL,
        outcome TEXT NOT NULL,
        count INTEGER NOT NULL,
        PRIMARY KEY (hour, outcome)
    ) WITHOUT ROWID;

    -- A firing is here from its acceptance until its last try has ended. See model/firing.py.
    CREATE TABLE firings (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        harness TEXT NOT NULL,
        trigger TEXT NOT NULL,
        held_at REAL NOT NULL,
        source TEXT,
        event_id TEXT,
        subject TEXT,
        size INTEGER NOT NULL,
        key BLOB,
        note TEXT,
        position INTEGER NOT NULL,
        state TEXT NOT NULL,
        behind INTEGER NOT NULL,
        attempt INTEGER NOT NULL,
        not_before REAL,
        burst_since REAL,
        limited_since REAL,
        approved_by TEXT,
        run_id INTEGER,
        reserved_usd REAL
    );
    CREATE INDEX firings_in_line ON firings (harness, position);
    CREATE INDEX firings_by_key ON firings (harness, key, id);
    CREATE INDEX firings_ready ON firings (harness, position) WHERE state = 'ready' AND NOT behind;
    CREATE INDEX firings_manual ON firings (harness, position) WHERE trigger = 'manual';
    CREATE INDEX firings_unapproved ON firings (id) WHERE state = 'unapproved';
    CREATE INDEX firings_delayed ON firings (not_before) WHERE state = 'delayed';

    -- Sums over the held firings, so that accepting one costs the same however many there are.
    CREATE TABLE backlogs (
        harness TEXT PRIMARY KEY,
        firings INTEGER NOT NULL,
        retries INTEGER NOT NULL,
        size INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE TRIGGER firing_added AFTER INSERT ON firings WHEN new.state != 'running' BEGIN
        INSERT INTO backlogs VALUES (new.harness, 1, new.attempt > 1, new.size)
        ON CONFLICT (harness) DO UPDATE
        SET firings = firings + 1, retries = retries + excluded.retries, size = size + new.size;
    END;
    CREATE TRIGGER firing_removed AFTER DELETE ON firings WHEN old.state != 'running' BEGIN
        UPDATE backlogs
        SET firings = firings - 1, retries = retries - (old.attempt > 1), size = size - old.size
        WHERE harness = old.harness;
    END;
    CREATE TRIGGER firing_started AFTER UPDATE OF state ON firings
    WHEN old.state != 'running' AND new.state = 'running' BEGIN
        UPDATE backlogs
        SET firings = firings - 1, retries = retries - (old.attempt > 1), size = size - old.size
        WHERE harness = old.harness;
    END;
    CREATE TRIGGER firing_put_back AFTER UPDATE OF state ON firings
    WHEN old.state = 'running' AND new.state != 'running' BEGIN
        UPDATE backlogs
        SET firings = firings + 1, retries = retries + (new.attempt > 1), size = size + new.size
        WHERE harness = new.harness;
    END;

    -- Digests of the delivery IDs that each source has accepted.
    CREATE TABLE seen (
        source TEXT NOT NULL,
        digest BLOB NOT NULL,
        sequence INTEGER NOT NULL,
        expires_at REAL NOT NULL,
        PRIMARY KEY (source, digest)
    ) WITHOUT ROWID;
    CREATE INDEX seen_in_order ON seen (source, sequence);

    -- For `resume`: the agent session that each key continues, and its latest run.
    CREATE TABLE sessions (
        harness TEXT NOT NULL,
        key BLOB NOT NULL,
        run_id INTEGER NOT NULL,
        session_id TEXT,
        worker TEXT,
        PRIMARY KEY (harness, key)
    ) WITHOUT ROWID;
    CREATE INDEX sessions_by_run ON sessions (harness, run_id);
    -- What each agent session last reported, since a resumed one reports running totals.
    CREATE TABLE session_totals (
        session_id TEXT PRIMARY KEY,
        figures TEXT NOT NULL,
        expires_at REAL NOT NULL
    ) WITHOUT ROWID;
    """,
    """
    ALTER TABLE runs ADD COLUMN cause TEXT;
    CREATE INDEX runs_by_event ON runs (harness, event_id) WHERE event_id IS NOT NULL;
    CREATE INDEX runs_that_worked ON runs (harness, run_id)
    WHERE kind IS NOT NULL AND json_extract(record, '$.reason') IS NULL;

    ALTER TABLE sessions ADD COLUMN used_at REAL;
    UPDATE sessions SET used_at = strftime('%s', 'now');

    ALTER TABLE firings ADD COLUMN received_at REAL;
    ALTER TABLE firings ADD COLUMN retried INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX firings_by_event ON firings (harness, event_id);

    -- One row for each event of each record that was not a success. See model/kept.py.
    CREATE TABLE kept_events (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        harness TEXT NOT NULL,
        run_id INTEGER NOT NULL,
        source TEXT NOT NULL,
        event_id TEXT NOT NULL,
        received_at REAL NOT NULL,
        subject TEXT,
        key BLOB,
        outcome TEXT NOT NULL,
        cause TEXT NOT NULL,
        status TEXT NOT NULL,
        size INTEGER NOT NULL,
        log_size INTEGER NOT NULL,
        kept_at REAL NOT NULL
    );
    CREATE INDEX kept_by_run ON kept_events (harness, run_id, status);
    CREATE INDEX kept_by_event ON kept_events (harness, event_id);
    CREATE INDEX kept_by_key ON kept_events (harness, key) WHERE status = 'open';
    CREATE INDEX kept_by_age ON kept_events (kept_at);
    CREATE INDEX kept_sizes ON kept_events (harness, status, size, log_size);
    -- Earlier failures' events are in files, which engine/recovery.py reads at the next start.
    INSERT INTO notes SELECT 'upgrade', 'kept_events', 'true'
    WHERE EXISTS (SELECT 1 FROM runs) OR EXISTS (SELECT 1 FROM firings);

    ALTER TABLE firings ADD COLUMN deferred_since REAL;
    -- The queue key of a finished run, and the first later run with that key to have published.
    ALTER TABLE runs ADD COLUMN key BLOB;
    ALTER TABLE runs ADD COLUMN outdated_by INTEGER;
    CREATE INDEX runs_by_key ON runs (harness, key) WHERE key IS NOT NULL AND outdated_by IS NULL;

    -- One row for each unpublished run. See store/publications.py.
    CREATE TABLE publications (
        firing_id INTEGER PRIMARY KEY,
        harness TEXT NOT NULL,
        run_id INTEGER NOT NULL,
        stage TEXT NOT NULL,
        ending TEXT NOT NULL,
        steps BLOB,
        not_before REAL,
        deferred_since REAL,
        repeats TEXT,
        UNIQUE (harness, run_id)
    );
    CREATE INDEX publications_due ON publications (stage, not_before);

    ALTER TABLE firings ADD COLUMN original INTEGER;
    -- See model/trials.py.
    CREATE TABLE trials (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        harness TEXT NOT NULL,
        started_at REAL NOT NULL,
        changes TEXT NOT NULL,
        originals TEXT NOT NULL,
        repeat INTEGER,
        max_cost REAL
    );
    CREATE VIEW trial_originals AS
    SELECT harness, value AS run_id FROM trials, json_each(originals);
    """
    + _STATS,
)
