CREATE TABLE feed_outbox (id bigserial PRIMARY KEY, event jsonb NOT NULL, error text);

CREATE FUNCTION feed_emit() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    it record := CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
    verb text := CASE TG_OP WHEN 'DELETE' THEN 'removed' ELSE 'created' END;
    event jsonb;
BEGIN
    IF TG_TABLE_NAME = 'users' THEN
        event := jsonb_build_object('type', 'account.updated', 'account_id', it.id, 'handle', it.username,
            'protected', it.protected, 'status', CASE TG_OP WHEN 'DELETE' THEN 'deleted' ELSE it.status END);
    ELSIF TG_TABLE_NAME = 'follows' THEN
        event := jsonb_build_object('type', 'follow.' || verb, 'actor_id', it.follower_id, 'target_id', it.followee_id);
    ELSIF TG_TABLE_NAME = 'blocks' THEN
        event := jsonb_build_object('type', 'block.' || verb, 'actor_id', it.blocker_id, 'target_id', it.blocked_id);
    ELSE
        event := jsonb_build_object('post_id', it.id, 'author_id', it.user_id) || CASE TG_OP
            WHEN 'INSERT' THEN jsonb_build_object('type', 'post.published', 'text', it.body, 'at', it.created_at)
            WHEN 'UPDATE' THEN jsonb_build_object('type', 'post.edited', 'text', it.body)
            ELSE jsonb_build_object('type', 'post.deleted') END;
    END IF;
    INSERT INTO feed_outbox (event) VALUES (jsonb_build_object('at', clock_timestamp()) || event);
    RETURN NULL;
END $$;

CREATE TRIGGER feed AFTER INSERT OR UPDATE OR DELETE ON users FOR EACH ROW EXECUTE FUNCTION feed_emit();
CREATE TRIGGER feed AFTER INSERT OR DELETE ON follows FOR EACH ROW EXECUTE FUNCTION feed_emit();
CREATE TRIGGER feed AFTER INSERT OR DELETE ON blocks FOR EACH ROW EXECUTE FUNCTION feed_emit();
CREATE TRIGGER feed AFTER INSERT OR UPDATE OF body OR DELETE ON posts FOR EACH ROW EXECUTE FUNCTION feed_emit();
