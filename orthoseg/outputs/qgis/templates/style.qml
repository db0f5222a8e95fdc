{# A vector layer's style, in the form that QGIS 3.22 and later read. Widths and sizes are millimetres. #}

{% macro options(values) %}
<Option type="Map">
  {% for name, value in values.items() %}
  <Option type="QString" name="{{ name }}" value="{{ value }}"/>
  {% endfor %}
</Option>
{% endmacro %}

{% macro stroke(colour, width, dashed) %}
<layer class="SimpleLine" enabled="1">
  {{ options({"line_color": colour | rgba, "line_width": width, "line_width_unit": "MM",
              "line_style": "dash" if dashed else "solid", "joinstyle": "round", "capstyle": "round"}) }}
</layer>
{% endmacro %}

{% macro symbol(name, shape, look) %}
<symbol name="{{ name }}" type="{{ shape }}" alpha="1" clip_to_extent="1">
  {% if shape == "marker" and look.ring %}
  {% for colour, width in (("#ffffff", 0.8), (look.colour, 0.45)) %}
  <layer class="SimpleMarker" enabled="1">
    {{ options({"name": "circle", "color": colour | rgba(0), "size": look.width_mm, "size_unit": "MM",
                "outline_color": colour | rgba, "outline_width": width, "outline_width_unit": "MM"}) }}
  </layer>
  {% endfor %}
  {% elif shape == "marker" %}
  <layer class="SimpleMarker" enabled="1">
    {{ options({"name": "circle", "color": look.colour | rgba, "size": look.width_mm, "size_unit": "MM",
                "outline_color": "20,20,20,255", "outline_width": 0.3, "outline_width_unit": "MM"}) }}
  </layer>
  {% else %}
  {% if shape == "fill" %}
  {# Always a fill, if only a clear one: QGIS shows a selection by colouring it. #}
  <layer class="SimpleFill" enabled="1">
    {{ options({"color": look.colour | rgba(look.fill), "style": "solid", "outline_style": "no"}) }}
  </layer>
  {% endif %}
  {% if look.cased %}{{ stroke("#141414", look.width_mm + 0.3, false) }}{% endif %}
  {% if look.width_mm %}{{ stroke(look.colour, look.width_mm, look.dashed) }}{% endif %}
  {% endif %}
</symbol>
{% endmacro %}

<qgis version="3.22.0" styleCategories="Symbology|Labeling|Fields|Forms" labelsEnabled="{{ 1 if style.label else 0 }}">
{% if style.rules | length == 1 %}
<renderer-v2 type="singleSymbol">
  <symbols>{{ symbol(0, style.shape, style.rules[0].look) }}</symbols>
</renderer-v2>
{% else %}
<renderer-v2 type="RuleRenderer">
  <rules key="root">
    {% for rule in style.rules %}
    <rule key="rule{{ loop.index0 }}" symbol="{{ loop.index0 }}" label="{{ rule.label | unevaluated }}" filter="{{ rule.filter }}"/>
    {% endfor %}
  </rules>
  <symbols>
    {% for rule in style.rules %}{{ symbol(loop.index0, style.shape, rule.look) }}{% endfor %}
  </symbols>
</renderer-v2>
{% endif %}
{% if style.label %}
<labeling type="simple">
  <settings>
    <text-style fieldName="{{ style.label }}" isExpression="1" fontSize="9" fontSizeUnit="Point" fontWeight="75"
                textColor="255,255,255,255" textOpacity="1">
      <text-buffer bufferDraw="1" bufferSize="0.7" bufferSizeUnits="MM" bufferColor="20,20,20,255" bufferOpacity="0.8"/>
    </text-style>
    <text-format multilineAlign="1"/>
    <placement placement="{{ 0 if style.shape == 'marker' else 1 }}" dist="2" distUnits="MM" centroidInside="1" centroidWhole="1" priority="5"/>
    <rendering drawLabels="1" minFeatureSize="6" scaleVisibility="{{ 1 if style.label_scale else 0 }}" scaleMin="0" scaleMax="{{ style.label_scale }}"/>
  </settings>
</labeling>
{% endif %}
<fieldConfiguration>
  <field name="fid"><editWidget type="Hidden"><config><Option/></config></editWidget></field>
  {% if style.tick %}
  <field name="{{ style.tick }}"><editWidget type="CheckBox"><config><Option/></config></editWidget></field>
  {% endif %}
  {% if style.classes %}
  <field name="class">
    {# A text box that offers the classes in use, and also takes a new one. #}
    <editWidget type="UniqueValues">
      <config><Option type="Map"><Option type="bool" name="Editable" value="true"/></Option></config>
    </editWidget>
  </field>
  {% endif %}
</fieldConfiguration>
{% if style.classes %}
<defaults><default field="class" expression="{{ style.classes[0] | literal }}" applyOnUpdate="0"/></defaults>
<reuseLastValue><field name="class" reuseLastValue="1"/></reuseLastValue>
{% endif %}
<featformsuppress>{{ 1 if style.without_form else 0 }}</featformsuppress>
</qgis>
