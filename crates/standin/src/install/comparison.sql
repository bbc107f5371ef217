-- Redshift compares text without its trailing spaces, as PostgreSQL compares CHAR. These operators
-- lend CHAR's routines to text, and the operator class keeps hash joins available.
DO $$
DECLARE
    op record;
BEGIN
    IF to_regoperator('redshift.=(text,text)') IS NOT NULL THEN
        RETURN;
    END IF;
    FOR op IN
        SELECT * FROM (VALUES
            ('=', 'bpchareq', 'eq', ', COMMUTATOR = OPERATOR(redshift.=), HASHES'),
            ('<>', 'bpcharne', 'neq', ', NEGATOR = OPERATOR(redshift.=)'),
            ('<', 'bpcharlt', 'scalarlt', ''),
            ('<=', 'bpcharle', 'scalarle', ''),
            ('>', 'bpchargt', 'scalargt', ''),
            ('>=', 'bpcharge', 'scalarge', '')
        ) AS ops (symbol, routine, estimator, options)
    LOOP
        EXECUTE format(
            'CREATE FUNCTION redshift.%1$s(text, text) RETURNS boolean
             LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS %1$L', op.routine);
        EXECUTE format(
            'CREATE OPERATOR redshift.%1$s (LEFTARG = text, RIGHTARG = text,
             FUNCTION = redshift.%2$s, RESTRICT = %3$ssel, JOIN = %3$sjoinsel %4$s)',
            op.symbol, op.routine, op.estimator, op.options);
    END LOOP;
    CREATE FUNCTION redshift.hashbpchar(text) RETURNS integer
    LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'hashbpchar';
    CREATE OPERATOR CLASS redshift.unpadded_text_ops FOR TYPE text USING hash AS
        OPERATOR 1 redshift.= (text, text), FUNCTION 1 redshift.hashbpchar(text);
END $$;

-- PostgreSQL compares rows, as in (a, b) IN (SELECT ...), only with operators that have an order.
DO $$
BEGIN
    IF to_regprocedure('redshift.bpcharcmp(text,text)') IS NOT NULL THEN
        RETURN;
    END IF;
    CREATE FUNCTION redshift.bpcharcmp(text, text) RETURNS integer
    LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'bpcharcmp';
    CREATE OPERATOR CLASS redshift.unpadded_text_ops FOR TYPE text USING btree AS
        OPERATOR 1 redshift.< (text, text), OPERATOR 2 redshift.<= (text, text), OPERATOR 3 redshift.= (text, text),
        OPERATOR 4 redshift.>= (text, text), OPERATOR 5 redshift.> (text, text),
        FUNCTION 1 redshift.bpcharcmp(text, text);
END $$;
