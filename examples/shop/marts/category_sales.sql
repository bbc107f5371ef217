SELECT
    category,
    COUNT(DISTINCT order_id) AS orders,
    SUM(quantity) AS units,
    SUM(amount) AS revenue,
    ROUND(100 * SUM(amount) / SUM(SUM(amount)) OVER (), 1) AS percent_of_revenue
FROM model.order_lines
GROUP BY category
